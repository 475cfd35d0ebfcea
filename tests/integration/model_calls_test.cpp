// Token budgets for model APIs, on the recipe in config/examples/.

#include <filesystem>

#include "support/consumers.hpp"
#include "support/harness.hpp"
#include "support/model_replies.hpp"

namespace sluice::test {
namespace {

const std::string stream_head =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";

void provide(Call& call) {
  const std::string& body = call.request.body;
  if (contains(body, "unknown")) return call.reply({400, {}, R"({"error":"no such model"})"});
  if (!contains(body, R"("stream":true)")) return call.reply({.body = model_replies::chat});
  if (call.request.target == "/v1/messages")
    return call.send(stream_head + chunk(model_replies::anthropic_stream) + chunk(""));
  call.send(stream_head + chunk(model_replies::chat_chunks));
  if (contains(body, "slowly")) call.hold();
  call.connection.try_send(
      chunk((contains(body, R"("include_usage":true)") ? model_replies::chat_usage : "") + model_replies::chat_end) +
      chunk(""));
}

class ModelCalls : public Test {
 protected:
  WholeFile recipe(const std::string& more = "") const {
    std::string text =
        replace_all(read_file(source_path("config/examples/model-gateway.conf")), ":8080;", ":@PORT@;" + more);
    text = replace_all(text, "server 127.0.0.1:9000", "server " + provider.address());
    return {replace_all(text, ":9000", fmt::format(":{}", free_port()))};
  }
  Request call(const std::string& members) const {
    return {"POST",
            "/v1/chat/completions",
            {{"Authorization", "Bearer " + key}, {"Accept-Encoding", "gzip"}},
            '{' + members + '}'};
  }
  void leave_after_the_first_chunk() {
    HttpClient client = gateway.connect();
    client.start(call(R"("stream":true,"model":"slowly","max_tokens":300)"));
    for (std::string seen; !contains(seen, "there");) seen += client.read_some();
    client.reset();
  }

  Backend provider{provide};
  Gateway gateway{recipe(), {.process = {.env = {"PROVIDER_KEY=secret"}}}};
  std::string key = new_key(gateway, "team", R"({"plan":"trial"})");
};

TEST_F(ModelCalls, TheProvidersCountIsChargedAndTheTeamsKeyStaysHere) {
  EXPECT_EQ(gateway.request(call(R"("max_completion_tokens":1900)")).body, model_replies::chat);
  EXPECT_TRUE(usage_becomes(gateway, "tokens?key=team", 42));
  EXPECT_EQ(provider.last_request().header("Authorization"), "Bearer secret");
  EXPECT_EQ(provider.last_request().header("Accept-Encoding"), "identity");
  EXPECT_EQ(gateway.request(call(R"("max_completion_tokens":1990)")).status, 429);
}

TEST_F(ModelCalls, TurningTheCountOffDoesNotMakeACallFree) {
  const Request request = call(R"("stream":true,"max_tokens":300,"stream_options":{"include_usage":false})");
  gateway.request(request);
  ASSERT_TRUE(usage_becomes(gateway, "tokens?key=team", 42));
  ASSERT_EQ(gateway.reload({replace_all(recipe().text, " include_usage", "")}).status, 0);
  EXPECT_EQ(gateway.request(request).body, model_replies::chat_chunks + model_replies::chat_end);
  EXPECT_TRUE(usage_becomes(gateway, "tokens?key=team", 342));
}

TEST_F(ModelCalls, AChunkIsNotHeldBackAndLeavingCostsTheEstimate) {
  leave_after_the_first_chunk();
  ASSERT_THAT(gateway.access_lines(3), Contains(HasSubstr("/v1/chat")));
  provider.release();
  EXPECT_TRUE(usage_becomes(gateway, "tokens?key=team", 300));
}

TEST_F(ModelCalls, AReplyCanBeReadToItsEndAfterTheClientHasLeft) {
  ASSERT_EQ(gateway.reload(recipe("proxy_ignore_client_abort on;")).status, 0);
  leave_after_the_first_chunk();
  provider.release();
  EXPECT_TRUE(usage_becomes(gateway, "tokens?key=team", 42));
}

TEST_F(ModelCalls, ARefusedCallCostsNothing) {
  EXPECT_EQ(gateway.request(call(R"("model":"unknown","max_tokens":300)")).status, 400);
  EXPECT_TRUE(count_becomes(gateway, "tokens", "team", 0));
}

TEST_F(ModelCalls, AnErrorPageIsFreeAndAFallbackIsChargedItsOwnCount) {
  const Backend fallback{replies({.body = model_replies::chat})};
  ASSERT_EQ(
      gateway.reload(recipe("proxy_intercept_errors on; error_page 400 /sorry; location /sorry { return 200 sorry; }"))
          .status,
      0);
  EXPECT_EQ(gateway.request(call(R"("model":"unknown","max_tokens":300)")).body, "sorry");
  ASSERT_TRUE(count_becomes(gateway, "tokens", "team", 0));
  ASSERT_EQ(
      gateway
          .reload(recipe("proxy_intercept_errors on; error_page 400 = @other; location @other { proxy_pass http://" +
                         fallback.address() + "; }"))
          .status,
      0);
  EXPECT_EQ(gateway.request(call(R"("model":"unknown","max_tokens":300)")).status, 200);
  EXPECT_TRUE(usage_becomes(gateway, "tokens?key=team", 42));
}

TEST_F(ModelCalls, AGuessAboveTheBudgetDoesNotRefuseEveryCall) {
  ASSERT_EQ(gateway.reload({replace_all(recipe().text, "trial 2000/day", "trial 500/day")}).status, 0);
  EXPECT_EQ(gateway.request(call("")).status, 200);
  EXPECT_TRUE(count_becomes(gateway, "tokens", "team", 42));
}

TEST_F(ModelCalls, TheOfficialClientsStreamAndUnderstandARefusal) {
  const TempDir folder;
  std::filesystem::copy(source_path("tests/integration/model_clients"), folder.path());
  std::filesystem::create_directory_symlink(SLUICE_BUILD_DIR "/model_clients/node_modules",
                                            folder.path("node_modules"));
  const auto ask = [&] {
    const Outcome outcome =
        run({"node", folder.path("stream.js"), fmt::format("http://127.0.0.1:{}", gateway.port()), key});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  };
  EXPECT_EQ(ask(), "Hi there\nHi there\n");
  EXPECT_TRUE(usage_becomes(gateway, "tokens?key=team", 84));
  gateway.admin("PUT", "limits/tokens?key=team", R"({"limit":0})");
  EXPECT_THAT(ask(), MatchesRegex("(limited for [0-9]+\n){2}"));
  EXPECT_EQ(gateway.admin("GET", "limits").json("/data/0/rejected"), "2");
}

}  // namespace
}  // namespace sluice::test
