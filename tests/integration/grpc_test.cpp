// A grpcio client reaches a grpcio server through `grpc_pass`.

#include "support/harness.hpp"
#include "support/sales.hpp"

namespace sluice::test {
namespace {

class Grpc : public Test {
 protected:
  static std::vector<std::string> command(const std::string& role, int port) {
    return {"/usr/bin/python3", source_path("tests/integration/python/grpc_peer.py"), role, std::to_string(port)};
  }
  void SetUp() override {
    ASSERT_TRUE(eventually([this] { return is_listening(port); })) << server.err();
  }
  std::string client(const std::string& role, const std::vector<std::string>& arguments = {}) const {
    std::vector<std::string> words = command(role, gateway.port());
    words.insert(words.end(), arguments.begin(), arguments.end());
    const Outcome outcome = run(words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }

  int port = free_port();
  Process server{command("serve", port)};
  RedisServer redis;
  Gateway gateway{fmt::format("upstream rpc {{ server 127.0.0.1:{}; }} upstream down {{ server 127.0.0.1:{}; }}", port,
                              free_port()) +
                      redis.block() +
                      "rate_limit_zone one key=$remote_addr rate=1/1h; http2 on; client_max_body_size 0;",
                  sale_routes + R"(
    location /test/         { grpc_set_header X-Gateway g; grpc_pass rpc; }
    location /test/Limited  { rate_limit one; grpc_pass grpc://rpc; }
    location /test/Worded   { rate_limit one; rate_limit_response 503 "slow down"; grpc_pass rpc; }
    location /test/Order    { seckill_check sale=drop user=ann token=$http_token confirm; grpc_pass rpc; }
    location /test/Guarded  { auth_request /check; grpc_pass rpc; }
    location /check         { return 401; }
    location /test/Denied   { deny all; grpc_pass rpc; }
    location /test/Down     { grpc_pass down; }
    location /test/Missing  { return 404; })"};
};

TEST_F(Grpc, UnaryAndStreamingCallsWorkInBothDirections) {
  EXPECT_EQ(client("call_each_kind"), "True c g NOT_FOUND\n3000000\n3000000\nhello ONE TWO [] OK\n");
}

TEST_F(Grpc, ConcurrentCallsShareOneConnectionToTheServer) { EXPECT_EQ(client("share"), "1\n"); }

TEST_F(Grpc, ACancelledCallIsCancelledAtTheServer) {
  EXPECT_EQ(client("cancel"), "OK\n");
  EXPECT_TRUE(eventually([this] { return contains(server.out(), "a chat ended"); }));
}

TEST_F(Grpc, AnOrdersOutcomeIsItsGrpcStatus) {
  for (const auto& [message, uncertain] : Headers{{"place", "false"}, {"crash", "true"}}) {
    gateway.admin("DELETE", "sales/drop?force=1");
    put_sale(gateway, R"({"total":1})");
    const std::string token = win(gateway, "ann");
    EXPECT_EQ(client("order", {"fail", token}), "NOT_FOUND\n");
    EXPECT_EQ(ledger(gateway), "0 1 0");
    client("order", {message, token});
    EXPECT_EQ(gateway.admin("GET", "sales/drop/orders").json("/data/orders/0/uncertain"), uncertain);
  }
}

TEST_F(Grpc, TheGatewaysRefusalsArriveAsGrpcStatuses) {
  EXPECT_EQ(client("be_refused"),
            "OK RESOURCE_EXHAUSTED RESOURCE_EXHAUSTED UNAUTHENTICATED PERMISSION_DENIED UNAVAILABLE UNIMPLEMENTED\n");
}

}  // namespace
}  // namespace sluice::test
