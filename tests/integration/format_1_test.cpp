// What a release of format 1 stored opens whole. The data is written here as that release wrote it.
#include <array>

#include "sluice/base/crypto.hpp"
#include "support/any_redis.hpp"
#include "support/harness.hpp"
#include "support/links.hpp"
#include "support/sales.hpp"
#include "support/signer.hpp"

namespace sluice::test {
namespace {

class Format1 : public AnyRedis {
 protected:
  // On whichever server takes it.
  void write(const std::vector<std::string>& command) {
    const auto takes_it = [&](const RedisServer* server) { return server->client().try_command(command).type != '-'; };
    ASSERT_TRUE(std::ranges::any_of(primaries(), takes_it)) << command[0];
  }

  // A fixed window of an hour that opened ten minutes ago, perhaps with an override that has half an hour left.
  void write_count(const std::string& zone, const std::string& name, double used, std::optional<double> limit = {}) {
    const auto now = static_cast<double>(now_);
    const std::array<double, 7> state{used, now - 600'000, now + 3'000'000, limit ? now + 1'800'000 : 0,
                                      limit.value_or(0)};
    write({"SET", fmt::format("sluice:limit:1:{}:fixed_window:{{{}}}", zone, name),
           std::string{reinterpret_cast<const char*>(state.data()), sizeof state}, "PX", "3001000"});
  }

  void write_win(const std::string& user, const std::string& token) {
    write({"HSET", state_, "u:" + user, "1 t:" + token, "t:" + token,
           fmt::format("h 1 {} - 0 u:{}", now_ + 300'000, user)});
    write({"HINCRBY", state_, "held", "1"});
    write({"ZADD", "sluice:sale:1:{drop}:holds", std::to_string(now_ + 300'000), "t:" + token});
    const std::uint32_t hash = crc32(user);
    write({"APPEND", "sluice:sale:1:{drop}:winners", std::string{reinterpret_cast<const char*>(&hash), sizeof hash}});
  }

  void write_sale(int total) {
    write({"HSET", state_, "total", std::to_string(total), "per_user", "1", "hold_seconds", "300", "epoch", "00ff",
           "notify_secret", "whsec_c2l4dGVlbiBieXRlcyAhIQ=="});
    write({"XGROUP", "CREATE", "sluice:sale:1:{drop}:orders", "notify", "0", "MKSTREAM"});
    write({"ZADD", "sluice:sale:1:all:{sales}:ids", "0", "drop"});
  }

  const long long now_ = std::time(nullptr) * 1000LL;
  const std::string state_ = "sluice:sale:1:{drop}:state";
};
SLUICE_ON_ANY_REDIS(Format1);

TEST_P(Format1, CountsAndOverridesFollowTheirKeysToTheirNewNames) {
  write_count("user", "ann@a.test", 1);
  write_count("user", "ann%2540a.test", 2);
  write_count("user", "a%252Bb", 3);
  write_count("user", "blocked%2521", 0, 0);
  write_count("token", "Bearer%20hunter2", 4);
  write_count("both", "a%2540b:k+y", 5);
  write_count("address", "127.0.0.1", 2);
  Gateway gateway{
      block() + R"(rate_limit_zone user key=$arg_user rate=5/h; rate_limit_zone token key=$http_authorization rate=5/h;
                               rate_limit_zone both key=$arg_u:$http_x_api_key rate=5/h;
                               rate_limit_zone address key=$remote_addr rate=5/h;)",
      R"(location /user { rate_limit user; respond 200; } location /token { rate_limit token; respond 200; }
                     location /both { rate_limit both; respond 200; }
                     location /address { rate_limit address; respond 200; })"};
  const auto left = [&](const std::string& target, Headers headers = {}) {
    return gateway.get(target, std::move(headers)).header("X-RateLimit-Remaining");
  };
  EXPECT_EQ(left("/user?user=ann%40a.test"), "1");
  EXPECT_EQ(left("/token", {{"Authorization", "Bearer hunter2"}}), "0");
  EXPECT_EQ(left("/address"), "2");
  EXPECT_EQ(gateway.get("/both?u=a%40b", {{"X-API-Key", "k+y"}}).status, 429);
  EXPECT_EQ(gateway.get("/user?user=blocked%21").status, 429);
  EXPECT_THAT(std::stoi(gateway.get("/token", {{"Authorization", "Bearer hunter2"}}).header("Retry-After")),
              AllOf(Gt(2900), Le(3000)));
  EXPECT_THAT(keys(), Each(Not(HasSubstr("hunter2"))));

  // A second start must not decode "a+b" again.
  EXPECT_EQ(gateway.stop(), 0);
  gateway.start();
  EXPECT_EQ(left("/user?user=a%2Bb"), "1");
}

TEST_P(Format1, BuyersKeepTheirCapsAndTokensUnderAnySpelling) {
  const std::string token(32, 'a');
  write_sale(3);
  write_win("ann%2Bshop%40a.test", token);
  write_win("bob", std::string(32, 'b'));
  const Gateway gateway{block(), sale_routes + "location = /buy { seckill_token sale=drop user=$arg_user; }"};
  const auto buy = [&](const std::string& user) { return gateway.post("/buy?user=" + user, ""); };
  for (const char* user : {"ann%2Bshop%40a.test", "ann%2bshop@a.test", "bob"})
    EXPECT_EQ(verdict(buy(user)), "409 already_claimed") << user;
  EXPECT_EQ(verdict(buy("eve")), "200");
  EXPECT_EQ(verdict(buy("late")), "410 all_held");
  EXPECT_TRUE(throughout(700ms, [&] { return buy("ann%2Bshop%40a.test").status == 409; }));
  EXPECT_EQ(use(gateway, "cancel", "ann%2Bshop@a.test", token), "200");
  EXPECT_EQ(verdict(buy("ann%2Bshop%40a.test")), "200");
  EXPECT_EQ(ledger(gateway), "0 3 0");
}

TEST_P(Format1, LinksKeepTheirTargetsAndClicks) {
  const std::string start = fmt::format("sluice:link:1:{{links-{}}}:", crc32("mine") % 16);
  write({"SET", start + "l:mine", R"(0123456789abcdef{"url":"http://a.test/","created":1700000000000000})"});
  write({"HSET", start + "s:mine", "clicks", "7"});
  const Gateway gateway{block(), link_routes};
  EXPECT_EQ(visit(gateway, "mine").header("Location"), "http://a.test/");
  EXPECT_TRUE(counts(gateway, "mine", 8));
}

TEST_P(Format1, ACachedPageIsNeverServed) {
  const std::string entry = "200 00\r\n\r\nsomeone's page";
  write({"HSET", "sluice:cache:1:/", "vary", "", "e:", sha1(entry) + entry,
         "t:", fmt::format("{0} {1} {1} 0", now_, now_ + 600'000)});
  const Gateway gateway{block(), "location / { cache key=$uri ttl=10m; respond 200 fresh; }"};
  EXPECT_EQ(gateway.get("/").body, "fresh");
}

TEST_P(Format1, ARetryAndANameInAnotherCharacterSetStillFindTheirTokens) {
  const std::string token(32, 'a');
  write_sale(3);
  write_win("a%40b", token);
  write({"HSET", state_, "k:" + sha256_hex("1\na%40b").substr(0, 32), "2 t:" + token});
  write_win("%D5%C5", std::string(32, 'b'));
  const Gateway gateway{block(), sale_routes + "location = /buy { seckill_token sale=drop user=$arg_user; }"};
  EXPECT_EQ(gateway.post("/buy?user=a%40b", "", {{"Idempotency-Key", "1"}}).json("/data/token"), token);
  EXPECT_EQ(verdict(gateway.post("/buy?user=%d5%c5", "")), "409 already_claimed");
  EXPECT_EQ(use(gateway, "confirm", "%D5%C5", std::string(32, 'b')), "200");
}

}  // namespace
}  // namespace sluice::test
