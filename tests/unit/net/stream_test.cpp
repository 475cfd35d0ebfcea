// The poller, through the streams that wait on it.

#include "sluice/net/stream.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <gtest/gtest.h>

#include "sluice/base/descriptor.hpp"
#include "unit/support/fake_clock.hpp"

namespace sluice {
namespace {

struct Pair {
  explicit Pair(Loop& loop) {
    int ends[2];
    ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends);
    stream = Stream{loop, ends[0]};
    peer = Descriptor{ends[1]};
  }
  void send(std::string_view text) const { ASSERT_EQ(::write(peer.get(), text.data(), text.size()), std::ssize(text)); }
  Task<Io> read() { return stream.read(input, 1024, Duration{1000}); }

  Stream stream;
  Descriptor peer;
  Buffer input;
};

class Poller : public testing::Test {
 protected:
  Io finish(const Task<Io>& task) {
    for (int turns = 0; task.running() && turns < 10'000; ++turns) loop.poll();
    return task.running() ? Io::would_block : task.result();
  }

  FakeClock clock;
  Loop loop;
  Pair pair{loop};
};

TEST_F(Poller, InputThatArrivedWhileNobodyWaitedIsNotMissed) {
  for (const std::string_view text : {"a", "b", "c"}) {
    pair.send(text);
    loop.poll();
    EXPECT_EQ(finish(pair.read()), Io::ok);
  }
  EXPECT_EQ(pair.input.text(), "abc");
}

TEST_F(Poller, AnEndThatComesWithTheLastBytesIsSeenAfterThem) {
  const Task<Io> first = pair.read();
  pair.send("last");
  pair.peer = Descriptor{};
  EXPECT_EQ(finish(first), Io::ok);
  EXPECT_EQ(finish(pair.read()), Io::closed);
}

TEST_F(Poller, AStreamThatGivesUpItsTurnIsWokenForTheRestOfItsInput) {
  pair.send(std::string(100'000, 'x'));
  for (std::size_t total = 0; total < 100'000; pair.input.reset(0)) {
    ASSERT_EQ(finish(pair.read()), Io::ok) << total;
    total += pair.input.text().size();
  }
}

TEST_F(Poller, AReadTimesOutWhileAWriteGoesOnWaiting) {
  const std::string large(1 << 20, 'x');
  const Task<Io> reading = pair.read();
  const Task<Io> writing = pair.stream.write(large, "end", Duration{2000});
  clock.advance(loop, Duration{1000});
  EXPECT_EQ(finish(reading), Io::timed_out);
  ASSERT_TRUE(writing.running());
  std::string sink(large.size(), '\0');
  for (std::size_t received = 0; received < large.size() + 3; loop.poll())
    received += std::max<ssize_t>(0, ::read(pair.peer.get(), sink.data(), sink.size()));
  EXPECT_EQ(finish(writing), Io::ok);
}

TEST_F(Poller, AStreamThatIsClosedByAnEarlierEventOfItsBatchIsNotCalled) {
  Pair other{loop};
  int calls = 0;
  const auto close_both = [&] {
    ++calls;
    pair.stream.close();
    other.stream.close();
  };
  pair.stream.watch(close_both);
  other.stream.watch(close_both);
  pair.send("a");
  other.send("b");
  loop.poll();
  EXPECT_EQ(calls, 1);
}

TEST_F(Poller, HeldOutputArrivesThoughTheStreamClosesWithUnreadInput) {
  const Descriptor listener{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  sockaddr_in place{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* address = reinterpret_cast<sockaddr*>(&place);
  socklen_t size = sizeof place;
  ASSERT_EQ(::bind(listener.get(), address, size), 0);
  ASSERT_EQ(::listen(listener.get(), 1), 0);
  ::getsockname(listener.get(), address, &size);
  pair.peer = Descriptor{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  ASSERT_EQ(::connect(pair.peer.get(), address, size), 0);
  pair.stream = Stream{loop, ::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
  pair.send("unread");

  std::string_view head = "head ";
  std::string_view body = "body";
  EXPECT_EQ(pair.stream.try_write_and_hold(head, body), Io::ok);
  pair.stream.close();
  std::string received(9, '\0');
  ::recv(pair.peer.get(), received.data(), received.size(), MSG_WAITALL);
  EXPECT_EQ(received, "head body");
}

TEST_F(Poller, OneStreamsExceptionDoesNotCostTheOthersTheirEvents) {
  Pair other{loop};
  pair.stream.watch([] { throw std::runtime_error{"on purpose"}; });
  const Task<Io> reading = other.read();
  pair.send("a");
  other.send("b");
  EXPECT_EQ(finish(reading), Io::ok);
}

}  // namespace
}  // namespace sluice
