// A request's life and its filter chain, with no socket.

#include "pipeline/driver.hpp"

#include <gmock/gmock.h>

#include "sluice/pipeline/subrequest.hpp"
#include "unit/support/fake_request.hpp"

namespace sluice {
namespace {

struct Calls final : Handler {
  explicit Calls(std::function<Step(Exchange&)> given) : function(std::move(given)) {}
  Step run(Exchange& exchange) const override { return function(exchange); }

  std::function<Step(Exchange&)> function;
};

struct Opens final : ReplyFilter {
  explicit Opens(std::function<BodyFilter*(Exchange&)> given) : function(std::move(given)) {}
  BodyFilter* open(Exchange& exchange) const override { return function(exchange); }

  std::function<BodyFilter*(Exchange&)> function;
};

// Adds its mark to each piece, once its gate has opened.
struct Marker final : BodyFilter {
  explicit Marker(std::string given, bool is_open = true) : mark(std::move(given)) {
    if (is_open) gate.complete(true);
  }
  Task<bool> write(Piece piece) override {
    co_await opened;
    const std::string marked = std::string{piece.data} + mark;
    co_return co_await next().write({marked, piece.flush, piece.last});
  }

  std::string mark;
  Pending<bool> opened;
  Completion<bool> gate{opened};
};

class Driver : public testing::Test {
 protected:
  void add_handler(std::function<Step(Exchange&)> run) {
    request.route.handlers.push_back(std::make_shared<Calls>(std::move(run)));
  }
  void add_filter(std::function<BodyFilter*(Exchange&)> open) {
    request.route.filters.push_back(std::make_shared<Opens>(std::move(open)));
  }
  void answer_with(std::string_view text) {
    add_handler([text](Exchange& own) { return own.respond(200, text); });
  }

  FakeRequest request;
  Exchange& exchange = request.exchange;
  FakeStream& client = request.stream;
};

TEST_F(Driver, AWholeReplyWithNoFilterIsOneWrite) {
  answer_with("hello");
  request.finish(drive_request(exchange));
  EXPECT_EQ(client.received, "hello");
  EXPECT_EQ(client.writes, 1);
  EXPECT_TRUE(client.has_ended);
}

TEST_F(Driver, FiltersRunByStageWhateverOrderTheyWereAddedIn) {
  answer_with("body");
  add_filter([](Exchange& own) { return &own.make<Marker>(" route"); });
  exchange.reply.add_filter(FilterStage::capture, exchange.make<Marker>(" capture"));
  exchange.reply.add_filter(FilterStage::commit, exchange.make<Marker>(" commit"));
  request.finish(drive_request(exchange));
  EXPECT_EQ(client.received, "body capture commit route");
}

TEST_F(Driver, LaterFiltersDoNotSeeTheHeadWhileAnEarlierOneHoldsIt) {
  add_handler([](Exchange& own) { return own.fail(403); });
  int status_seen = 0;
  add_filter([&status_seen](Exchange& own) {
    status_seen = own.response.status;
    return nullptr;
  });
  auto& commit = exchange.make<Marker>("", false);
  exchange.reply.add_filter(FilterStage::commit, commit);
  const Task<> life = drive_request(exchange);
  EXPECT_EQ(status_seen, 0);
  commit.gate.complete(true);
  EXPECT_EQ(status_seen, 403);
  EXPECT_FALSE(life.running());
}

TEST_F(Driver, AFilterThatReplacesTheReplyLetsNoneOfTheOriginalOut) {
  add_filter([](Exchange& own) { return own.reply.replace(500); });
  exchange.respond(200, "");
  EXPECT_TRUE(request.finish(exchange.reply.write("secret", false)));
  EXPECT_FALSE(request.finish(exchange.reply.write("secret", true)));
  EXPECT_EQ(exchange.response.status, 500);
  EXPECT_THAT(client.received, testing::Not(testing::HasSubstr("secret")));
  EXPECT_TRUE(client.has_ended);
}

TEST_F(Driver, AnExceptionAndAnEndlessRerouteBothEndIn500) {
  bool throws = true;
  add_handler([&throws](Exchange&) { return throws ? throw std::runtime_error{"a fault"} : Verdict::reroute; });
  request.finish(drive_request(exchange));
  EXPECT_THAT(client.received, testing::HasSubstr("internal_error"));
  throws = false;
  exchange.reset();
  exchange.routing = {&request.server, &request.route};
  request.finish(drive_request(exchange));
  EXPECT_THAT(client.received, testing::HasSubstr("rewrite_cycle"));
}

TEST_F(Driver, ASubrequestSkipsTheAccessPhase) {
  add_handler([](Exchange& own) { return own.fail(403); });
  answer_with("inner");
  request.route.content_begin = 1;
  const auto captured = request.finish(capture_subrequest(exchange, "/inner", [](Exchange&) {}));
  EXPECT_EQ(captured.value_or(CapturedReply{}).body, "inner");
  EXPECT_EQ(client.writes, 0);
}

struct Copied {
  void copy_to(Exchange& background) const { background.state<Copied>() = *this; }
  int number = 0;
};

Task<> describe(Exchange& background, const Variable& variable, std::string& out) {
  out = fmt::format("{} {} {}", background.request.headers.find("X-Who").value_or(""),
                    background.variables.find(variable).value_or(""), background.state<Copied>().number);
  co_await background.reply.write("unseen", true);
}

TEST_F(Driver, ABackgroundRequestOwnsACopyOfWhatItsOriginalKnew) {
  const Variable variable;
  std::string text = "alice";
  exchange.request.headers.add("X-Who", text);
  exchange.variables.assign(variable, text);
  exchange.state<Copied>().number = 7;
  std::string seen;
  ASSERT_TRUE(spawn_background(exchange, [&](Exchange& background) { return describe(background, variable, seen); }));
  text = "?????";
  exchange.reset();
  request.finish(request.spawned.join());
  EXPECT_EQ(seen, "alice alice 7");
  EXPECT_EQ(client.writes, 0);
}

}  // namespace
}  // namespace sluice
