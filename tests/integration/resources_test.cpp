// Memory and descriptors stay bounded, whatever passes through.

#include <atomic>
#include <cstdint>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

constexpr std::uint64_t huge_size = 2048 * MiB;
constexpr auto hello = "location / { respond 200; }";

/// A huge body from a fast writer to a reader that stalls until back-pressure holds, and checks every byte.
class Transfer {
 public:
  void write(Connection& connection, bool chunked) {
    const std::string framed = chunked ? chunk(block_) : block_;
    for (; written_ < huge_size; written_ += block_.size()) connection.send(framed);
    if (chunked) connection.send(chunk(""));
  }

  template <class Message>
  void read(Connection& connection, Message& message) {
    EXPECT_TRUE(eventually([this] {
      const std::uint64_t before = written_;
      return before > 0 && throughout(300ms, [&] { return written_ == before; });
    }));
    EXPECT_LT(written_, huge_size / 8) << "the writer was not held back";
    read_body(connection, message, [this](std::string_view piece) {
      intact_ = intact_ && piece == std::string_view{two_blocks_}.substr(read_ % block_.size(), piece.size());
      read_ += piece.size();
    });
  }

  bool arrived_intact() const { return intact_ && read_ == huge_size; }

 private:
  std::string block_ = noise(256 * KiB);
  std::string two_blocks_ = block_ + block_;
  std::atomic<std::uint64_t> written_ = 0;
  std::atomic<std::uint64_t> read_ = 0;
  std::atomic<bool> intact_ = true;
};

Headers framing(bool chunked) {
  if (chunked) return {{"Transfer-Encoding", "chunked"}};
  return {{"Content-Length", std::to_string(huge_size)}};
}

class HugeBody : public TestWithParam<bool> {};

TEST_P(HugeBody, AnUnbufferedUploadToASlowReaderAddsUnder8MiB) {
  Transfer transfer;
  Backend backend{[&](Call& call) {
                    transfer.read(call.connection, call.request);
                    call.reply({});
                  },
                  {.reads_body = false}};
  Gateway gateway{backend.upstream() + "client_max_body_size 3g; proxy_request_buffering off;", proxy_all};
  const std::size_t before = gateway.process().rss();

  HttpClient client = gateway.connect();
  client.start({"PUT", "/", framing(GetParam())});
  transfer.write(client, GetParam());
  EXPECT_EQ(client.read_response().status, 200);
  EXPECT_TRUE(transfer.arrived_intact());
  EXPECT_LT(gateway.process().peak_rss(), before + 8 * MiB);
}

TEST_P(HugeBody, AnUnbufferedDownloadToASlowReaderAddsUnder8MiB) {
  Transfer transfer;
  Backend backend{[&, chunked = GetParam()](Call& call) {
    call.reply({.headers = framing(chunked)});
    transfer.write(call.connection, chunked);
  }};
  Gateway gateway{backend.upstream() + "proxy_buffering off;", proxy_all};
  const std::size_t before = gateway.process().rss();

  HttpClient client = gateway.connect();
  client.start({});
  Response response = read_response_head(client);
  transfer.read(client, response);
  EXPECT_TRUE(transfer.arrived_intact());
  EXPECT_LT(gateway.process().peak_rss(), before + 8 * MiB);
}

INSTANTIATE_TEST_SUITE_P(Resources, HugeBody, Bool(),
                         [](const auto& run) { return run.param ? "Chunked" : "Counted"; });

TEST(Resources, TenThousandIdleConnectionsTakeUnder40MiB) {
  constexpr std::size_t count = 10'000;
  if (!allow_descriptors(count + 200)) GTEST_SKIP() << "the hard limit on descriptors is too low";
  Gateway gateway{"access_log off;", hello};
  std::vector<HttpClient> clients;
  clients.reserve(count);
  // In batches that fit any backlog, as a round trip for each is slow on a loaded machine.
  while (clients.size() < count) {
    const std::size_t first = clients.size();
    for (int i = 0; i < 100; ++i) clients.emplace_back(gateway.port()).start({});
    for (std::size_t i = first; i < clients.size(); ++i) ASSERT_EQ(clients[i].read_response().status, 200);
  }
  EXPECT_LT(gateway.process().rss(), 40 * MiB);
  EXPECT_GE(gateway.process().open_descriptors(), count);
  EXPECT_EQ(clients.front().get("/").status, 200);
  for (auto& client : clients) client.reset();  // leaves no ports in TIME_WAIT for other tests
}

TEST(Resources, APipeliningClientThatNeverReadsIsHeldBack) {
  Gateway gateway{"access_log off; keepalive_requests 100000;",
                  fmt::format("location / {{ respond 200 {}; }}", repeat("x", 4000))};
  const std::size_t before = gateway.process().rss();
  constexpr int count = 20'000;
  std::atomic<bool> held_back = false;
  HttpClient client = gateway.connect();
  in_parallel(2, [&](int role) {
    if (role == 0) return client.send(repeat(serialize(Request{}), count));
    held_back = throughout(500ms, [&] { return gateway.process().rss() < before + 8 * MiB; });
    for (int i = 0; i < count; ++i) ASSERT_EQ(client.read_response().status, 200);
  });
  EXPECT_TRUE(held_back);
}

TEST(Resources, AbandonedRequestsLeakNoDescriptors) {
  Backend backend{&Call::stall};
  Gateway gateway{backend.upstream(), std::string{"location /local { respond 200; }"} + proxy_all};
  HttpClient first = gateway.connect();
  ASSERT_EQ(first.get("/local").status, 200);
  const std::size_t before = gateway.process().open_descriptors();

  const std::string request = serialize(Request{.method = "POST", .body = "some body"});
  for (std::size_t size = 0; size <= request.size(); ++size) {
    gateway.connect().send(request.substr(0, size));
    HttpClient client = gateway.connect();
    client.send(request.substr(0, size));
    client.reset();
  }
  ASSERT_EQ(gateway.get("/local").status, 200);  // all before it have been accepted
  EXPECT_TRUE(eventually([&] { return gateway.process().open_descriptors() <= before; }));
}

TEST(Resources, TheSoftDescriptorLimitIsRaised) {
  Gateway gateway{"", hello, {.process = {.open_files = rlimit{.rlim_cur = 64, .rlim_max = 512}}}};
  std::vector<HttpClient> clients;
  for (int i = 0; i < 200; ++i) ASSERT_EQ(clients.emplace_back(gateway.port()).get("/").status, 200);
}

TEST(Resources, RunningOutOfDescriptorsNeitherSpinsNorLasts) {
  constexpr std::size_t limit = 64;
  Gateway gateway{"", hello, {.process = {.open_files = rlimit{.rlim_cur = limit, .rlim_max = limit}}}};
  HttpClient early = gateway.connect();
  ASSERT_EQ(early.get("/").status, 200);

  std::vector<HttpClient> crowd;
  for (std::size_t i = 0; i < limit + 20; ++i) crowd.emplace_back(gateway.port());
  const Duration before = gateway.process().cpu_time();
  EXPECT_TRUE(throughout(1s, [&] { return gateway.process().cpu_time() - before < 300ms; }));
  EXPECT_EQ(early.get("/").status, 200);

  crowd.clear();
  EXPECT_EQ(gateway.get("/").status, 200);
}

}  // namespace
}  // namespace sluice::test
