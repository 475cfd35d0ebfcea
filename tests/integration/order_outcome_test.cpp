// What becomes of a token once its order has been sent, and of an order once it is confirmed.
#include <poll.h>
#include <sys/socket.h>

#include "support/harness.hpp"
#include "support/sales.hpp"

namespace sluice::test {
namespace {

// The token's state after an order, and whether the order is uncertain.
std::string after_order(const Gateway& gateway, const std::string& route, const std::string& more = "",
                        const std::string& method = "POST") {
  gateway.admin("DELETE", "sales/drop?force=1");
  put_sale(gateway, R"({"total":1})");
  Request order = token_request(route, "ann", win(gateway, "ann") + more);
  order.method = method;
  gateway.request(order);
  if (ledger(gateway) == "0 1 0") return "held";
  return gateway.admin("GET", "sales/drop/orders").json("/data/orders/0/uncertain") == "true" ? "uncertain"
                                                                                              : "confirmed";
}

void answer_as_asked(Call& call) {
  const std::size_t at = call.request.target.find("status=");
  if (at == std::string::npos) return call.close();
  call.reply({std::stoi(call.request.target.substr(at + 7))});
}

const std::string check = "seckill_check sale=$arg_sale user=$arg_user token=$arg_token confirm";

TEST(OrderOutcome, ATokenInUseDoesNotPassAnotherSalesCheckAfterARedirect) {
  const Gateway gateway{"", sale_routes + fmt::format(R"(
      location = /same  {{ {0}; try_files /none @same; }}
      location @same    {{ {0}; respond 200; }}
      location = /other {{ {0}; try_files /none @other; }}
      location @other   {{ seckill_check sale=dearer user=$arg_user token=$arg_token confirm; respond 200; }})",
                                                      check)};
  EXPECT_EQ(after_order(gateway, "same"), "confirmed");
  EXPECT_EQ(after_order(gateway, "other"), "held");
}

TEST(OrderOutcome, AnOrderThatAnHttp2ServerNeverBeganFreesTheToken) {
  const int port = free_port();
  const Descriptor listener = bind_socket("127.0.0.1", port);
  ASSERT_EQ(::listen(listener.get(), 1), 0);
  const Gateway gateway{
      "", sale_routes + fmt::format("location = /order {{ {}; proxy_http_version 2; proxy_pass http://127.0.0.1:{}; }}",
                                    check, port)};
  in_parallel(2, [&](int role) {
    if (role == 0) {
      EXPECT_EQ(after_order(gateway, "order"), "held");
      return;
    }
    pollfd waiting{listener.get(), POLLIN, 0};
    ASSERT_EQ(::poll(&waiting, 1, static_cast<int>(patience.count())), 1);
    Connection connection{Descriptor{::accept(listener.get(), nullptr, nullptr)}};
    connection.read_exactly(Http2Endpoint::preface.size());
    connection.send(serialize(Frame{Frame::settings}));
    constexpr std::uint32_t refused_stream = 7;
    for (int attempts = 0; attempts < 4;) {
      const std::string head = connection.read_exactly(9);
      const Frame numbers{.payload = '\0' + head};
      connection.read_exactly(numbers.number(0));
      if (head[3] != Frame::headers) continue;
      connection.send(serialize(Frame{Frame::reset, 0, numbers.number(6), big_endian(refused_stream)}));
      ++attempts;
    }
  });
}

TEST(OrderOutcome, OnlyARefusalOrAnOrderThatWasNeverSentFreesTheToken) {
  const Backend backend{answer_as_asked};
  const Gateway gateway{backend.upstream(), sale_routes + fmt::format(R"(
      location = /order  {{ {0}; proxy_pass http://backend; }}
      location = /listed {{ {0} refusals=302,500,502; proxy_pass http://backend; }}
      location = /paged  {{ {0}; proxy_intercept_errors on; error_page 409 500 =200 /sorry; proxy_pass http://backend; }}
      location = /sorry  {{ respond 200; }}
      location = /script {{ {0}; content_by_lua_block {{ ngx.exit(tonumber(ngx.var.arg_status)) }} }}
      location = /closed {{ {0}; proxy_pass http://127.0.0.1:{1}; }})",
                                                                      check, free_port())};
  const std::vector<std::tuple<std::string, int, std::string>> cases{
      {"order", 201, "confirmed"}, {"order", 303, "confirmed"},  {"order", 302, "uncertain"},
      {"order", 500, "uncertain"}, {"order", 504, "uncertain"},  {"order", 409, "held"},
      {"listed", 302, "held"},     {"listed", 500, "held"},      {"paged", 500, "uncertain"},
      {"paged", 409, "held"},      {"script", 500, "uncertain"}, {"script", 403, "held"},
      {"closed", 200, "held"}};
  for (const auto& [route, status, state] : cases) {
    EXPECT_EQ(after_order(gateway, route, fmt::format("&status={}", status)), state) << route << ' ' << status;
  }
  // The 502 is then the gateway's own.
  EXPECT_EQ(after_order(gateway, "listed"), "uncertain");
}

TEST(OrderOutcome, AnOrderIsNeverSentTwice) {
  const Backend backend{answer_as_asked};
  const Gateway gateway{
      fmt::format("upstream backend {{ server {0} max_fails=0; server {0} max_fails=0; }}", backend.address()),
      sale_routes + fmt::format(R"(proxy_next_upstream error http_500 non_idempotent;
      location = /order {{ {0}; proxy_pass http://backend; }}
      location = /paged {{ {0}; error_page 502 = @again; proxy_pass http://backend; }}
      location = /other {{ proxy_pass http://backend; }}
      location @again   {{ proxy_pass http://backend; }})",
                                check)};
  EXPECT_EQ(after_order(gateway, "order", "", "PUT"), "uncertain");
  EXPECT_EQ(after_order(gateway, "order", "&status=500", "GET"), "uncertain");
  EXPECT_EQ(after_order(gateway, "paged"), "uncertain");
  EXPECT_THAT(backend.requests(), SizeIs(3));
  gateway.post("/other?status=500", "a body");
  EXPECT_THAT(backend.requests(), SizeIs(5));
}

std::string notifying(const Backend& receiver, int total) {
  return fmt::format(R"({{"total":{},"hold_seconds":0,"notify_url":"http://{}/"}})", total, receiver.address());
}

std::string undelivered(const Gateway& gateway) { return gateway.admin("GET", "sales/drop").json("/data/undelivered"); }

TEST(OrderDelivery, TheCountIsRightAfterRedisLoadsARewrittenFile) {
  RedisServer redis{{"--appendonly", "yes"}};
  const Backend receiver;
  const Gateway gateway{redis.block(), sale_routes};
  put_sale(gateway, notifying(receiver, 9));
  redis.command({"BGREWRITEAOF"});
  ASSERT_TRUE(eventually([&] { return contains(redis.command({"INFO"}).text, "aof_rewrite_in_progress:0"); }));
  for (const char* user : {"a", "b", "c"}) win(gateway, user);
  ASSERT_TRUE(eventually([&] { return undelivered(gateway) == "0"; }));
  redis.restart();
  ASSERT_TRUE(eventually([&] { return gateway.admin("GET", "sales/drop").status == 200; }));
  EXPECT_EQ(undelivered(gateway), "0");

  put_sale(gateway, R"({"notify_url":null})");
  for (const char* user : {"d", "e"}) win(gateway, user);
  EXPECT_EQ(gateway.admin("PUT", "sales/drop", notifying(receiver, 9)).json("/data/undelivered"), "2");
  EXPECT_TRUE(eventually([&] { return undelivered(gateway) == "0"; }));
}

TEST(OrderDelivery, ASecretGivenAsTextIsShownAsLibrariesTakeIt) {
  const Gateway gateway{"", sale_routes};
  put_sale(gateway, R"({"total":1,"notify_secret":"sixteen bytes !!"})");
  EXPECT_EQ(gateway.admin("GET", "sales/drop/notify-secret").json("/data/notify_secret"),
            "whsec_c2l4dGVlbiBieXRlcyAhIQ==");
}

TEST(OrderDelivery, AReceiverThatTakesLongerThanALeaseIsCalledOnce) {
  Backend receiver{held};
  const Gateway gateway{"", sale_routes};
  put_sale(gateway, notifying(receiver, 1));
  win(gateway, "ann");
  ASSERT_TRUE(receiver.receives(1));
  EXPECT_TRUE(throughout(9s, [&] { return receiver.requests().size() == 1; }));
  receiver.release();
  EXPECT_TRUE(eventually([&] { return undelivered(gateway) == "0"; }));
  EXPECT_THAT(receiver.requests(), SizeIs(1));
}

TEST(OrderDelivery, RetryAfterPutsOffTheNextTry) {
  const Backend receiver{replies({429, {{"Retry-After", "3"}}})};
  const Gateway gateway{"", sale_routes};
  put_sale(gateway, notifying(receiver, 1));
  win(gateway, "ann");
  ASSERT_TRUE(receiver.receives(1));
  EXPECT_TRUE(throughout(2s, [&] { return receiver.requests().size() == 1; }));
  EXPECT_TRUE(receiver.receives(2));
}

TEST(OrderDelivery, OrdersThatHangOrAreRefusedDoNotHoldUpTheRest) {
  std::atomic<int> accepted = 0;
  std::atomic<int> given_up = 0;
  Backend receiver{[&](Call& call) {
    if (contains(call.request.body, "refused")) return call.reply({400, {{"Retry-After", "600"}}});
    if (contains(call.request.body, "hangs")) call.hold();
    (contains(call.request.body, "hangs") ? given_up : accepted)++;
    call.reply({});
  }};
  const Gateway gateway{"", sale_routes};
  put_sale(gateway, R"({"total":2000,"hold_seconds":0})");
  for (int i = 0; i < 1400; ++i) {
    const char* kind = i % 28 == 0 ? "hangs" : i % 28 < 22 ? "refused" : "fine";
    ASSERT_EQ(claim(gateway, fmt::format("{}{}", kind, i)).status, 200);
  }
  put_sale(gateway, notifying(receiver, 2000));
  EXPECT_TRUE(eventually([&] { return accepted == 300; })) << accepted;
  EXPECT_EQ(given_up, 0);
  receiver.release();
}

TEST(OrderOutcome, TheGatewaysOwnRedirectConfirmsNothingAndAScriptsWriteIsNotForgotten) {
  const Backend backend{[](Call& call) {
    if (!contains(call.request.target, "accel")) return answer_as_asked(call);
    call.reply({409, {{"X-Accel-Redirect", "/page"}}});
  }};
  const std::string place = R"(ngx.location.capture("/backend?status=200", {method = ngx.HTTP_POST}))";
  const Gateway gateway{backend.upstream(), sale_routes + fmt::format(R"(
      location = /away   {{ {0}; proxy_intercept_errors on; error_page 409 500 =303 http://a.test/; proxy_pass http://backend; }}
      location = /login  {{ {0}; access_by_lua_block {{ ngx.redirect("/login", 303) }} }}
      location = /accel  {{ {0}; proxy_pass http://backend; }}
      location = /fails  {{ {0}; access_by_lua_block {{ {1} ngx.exit(502) }} }}
      location = /moves  {{ {0}; content_by_lua_block {{ {1} ngx.exec("/missing") }} }}
      location = /backend {{ proxy_pass http://backend; }}
      location = /page   {{ respond 200; }})",
                                                                      check, place)};
  EXPECT_EQ(after_order(gateway, "away", "&status=409"), "held");
  EXPECT_EQ(after_order(gateway, "away", "&status=500"), "uncertain");
  for (const char* route : {"login", "accel"}) EXPECT_EQ(after_order(gateway, route), "held") << route;
  for (const char* route : {"fails", "moves"}) EXPECT_EQ(after_order(gateway, route), "uncertain") << route;
}

}  // namespace
}  // namespace sluice::test
