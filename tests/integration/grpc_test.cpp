// A grpcio client reaches a grpcio server through `grpc_pass`.

#include "support/harness.hpp"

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
  std::string client(const std::string& role) const {
    const Outcome outcome = run(command(role, gateway.port()));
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
                  R"(
    location /test/         { grpc_set_header X-Gateway g; grpc_pass rpc; }
    location /test/Limited  { rate_limit one; grpc_pass grpc://rpc; }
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

TEST_F(Grpc, TheGatewaysRefusalsArriveAsGrpcStatuses) {
  EXPECT_EQ(client("be_refused"),
            "OK RESOURCE_EXHAUSTED UNAUTHENTICATED PERMISSION_DENIED UNAVAILABLE UNIMPLEMENTED\n");
}

}  // namespace
}  // namespace sluice::test
