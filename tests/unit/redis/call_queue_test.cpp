#include "redis/call_queue.hpp"

#include <list>

#include <gmock/gmock.h>

namespace sluice::redis {
namespace {

using namespace testing;

class Calls : public Test {
 protected:
  Task<> call(std::string name) {
    Pending<RedisResult> reply;
    queue.add({"GET", name}, Completion<RedisResult>{reply}, {});
    const RedisResult result = co_await reply;
    constexpr const char* outcomes[] = {"=", " not sent: ", " unknown: "};
    const std::string_view text = result.value().size() > 0 ? result.value()[1].text() : result.failure();
    ended.push_back(name + outcomes[static_cast<int>(result.outcome())] + std::string{text});
  }
  void start(std::string name) { tasks.push_back(call(std::move(name))); }
  std::string send() {
    std::string bytes;
    queue.take_unsent(bytes);
    return bytes;
  }

  CallQueue queue;
  std::vector<std::string> ended;
  std::list<Task<>> tasks;
};

TEST_F(Calls, WordsAreSentWholeInOneWrite) {
  start("a b");
  start("\r\n%s");
  EXPECT_EQ(send(), "*2\r\n$3\r\nGET\r\n$3\r\na b\r\n*2\r\n$3\r\nGET\r\n$4\r\n\r\n%s\r\n");
  EXPECT_EQ(send(), "");
}

TEST_F(Calls, RepliesReachTheirCallersWhereverTheBytesAreSplit) {
  const std::string_view replies = "$4\r\n1\r\n2\r\n-ERR no\r\n*2\r\n:5\r\n+x\r\n$-1\r\n";
  for (std::size_t at = 0; at <= replies.size(); ++at) {
    for (const char* name : {"a", "b", "c", "d"}) start(name);
    send();
    EXPECT_EQ(queue.receive(replies.substr(0, at)), std::nullopt);
    EXPECT_EQ(queue.receive(replies.substr(at)), std::nullopt);
    EXPECT_THAT(std::exchange(ended, {}), ElementsAre("a=1\r\n2", "b=ERR no", "c=x", "d=")) << at;
  }
}

TEST_F(Calls, ACancelledCallKeepsItsPlace) {
  start("a");
  start("b");
  tasks.pop_front();
  send();
  queue.receive("+for a\r\n+for b\r\n");
  EXPECT_THAT(ended, ElementsAre("b=for b"));
}

TEST_F(Calls, OnlyWhatWasNeverSentGoesToTheNextConnection) {
  start("a");
  send();
  start("b");
  queue.receive("$9\r\nhalf");
  queue.fail_sent("closed");
  EXPECT_EQ(send(), "*2\r\n$3\r\nGET\r\n$1\r\nb\r\n");
  queue.receive("+for b\r\n");
  start("c");
  queue.fail_all("down");
  EXPECT_THAT(ended, ElementsAre("a unknown: closed", "b=for b", "c not sent: down"));
  EXPECT_EQ(send(), "");
}

TEST_F(Calls, AReplyToACallThatWasNotSentEndsTheConnection) {
  start("a");
  EXPECT_NE(queue.receive("+early\r\n"), std::nullopt);
  EXPECT_THAT(ended, IsEmpty());
}

TEST_F(Calls, RepliesAndTheQueueAreBounded) {
  start("a");
  send();
  EXPECT_THAT(queue.receive("*2000000000\r\n").value_or(""), HasSubstr("elements"));
  queue.fail_all("");
  while (!queue.full()) queue.add({"SET", std::string(1024 * 1024, 'x')}, {}, {});
  EXPECT_LT(send().size(), CallQueue::most_unsent_bytes + 2 * 1024 * 1024);
}

}  // namespace
}  // namespace sluice::redis
