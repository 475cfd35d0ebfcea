// Data is neither left behind, evicted nor discarded without a word.
#include <filesystem>
#include <fstream>

#include "support/buyers.hpp"
#include "support/config_check.hpp"
#include "support/redis_cluster.hpp"
#include "support/redis_sentinels.hpp"

namespace sluice::test {
namespace {

std::string redis_status(const Gateway& gateway) { return gateway.get("/health").json("/data/redis/main/status"); }

const std::string with_health = buyer_routes + "location = /health { health; }";

TEST(RedisPlacement, AFirstBlockCannotLeaveThePrivateServersDataBehindUnasked) {
  const RedisServer pages;
  const std::string cached = "location /p { redis_use pages; cache key=$uri ttl=1m; respond 200; }";
  const Gateway gateway{"", buyer_routes};
  const std::string code = shorten(gateway, "url=http://a.test/");
  const Outcome refused = gateway.reload(pages.block("", "pages"), buyer_routes + cached);
  EXPECT_NE(refused.status, 0);
  EXPECT_THAT(refused.err, HasSubstr("redis_use private;"));
  ASSERT_EQ(gateway.reload(pages.block("", "pages") + "redis_use private;", buyer_routes + cached).status, 0);
  EXPECT_EQ(visit(gateway, "s/" + code).status, 302);
  gateway.get("/p");
  EXPECT_THAT(pages.keys(), Contains(HasSubstr("cache")));

  ASSERT_EQ(gateway.reload(pages.block("", "pages") + "redis_use pages;", buyer_routes).status, 0);
  EXPECT_EQ(visit(gateway, "s/" + code).status, 404);
  EXPECT_EQ(gateway.reload(pages.block("", "pages"), buyer_routes).status, 0);
}

TEST(RedisPlacement, ReorderingBlocksIsRefusedAndRenamingOneIsNot) {
  const RedisServer first;
  const RedisServer second;
  const Gateway gateway{first.block("", "a") + second.block("", "b"), buyer_routes};
  EXPECT_THAT(gateway.reload(second.block("", "b") + first.block("", "a"), buyer_routes).err,
              HasSubstr("redis_use a;"));
  EXPECT_EQ(gateway.reload(first.block("", "renamed"), buyer_routes).status, 0);
}

TEST(RedisPlacement, ACacheAndAZoneEachHaveOneRedisWhereverTheyAreUsed) {
  const RedisServer main;
  const RedisServer pages;
  const Backend backend;
  const Gateway gateway{main.block() + pages.block("", "pages") + backend.upstream() + R"(
      rate_limit_zone two key=all rate=2/h; rate_limit_zone named key=all rate=9/h redis=pages;)",
                        R"(
      location /page { cache key=page ttl=1h redis=pages; proxy_pass http://backend; }
      location /edit { cache_invalidate page; proxy_pass http://backend; }
      location /here { rate_limit two named; respond 200; }
      location /there { redis_use pages; rate_limit two; respond 200; })"};
  gateway.get("/page");
  EXPECT_EQ(gateway.get("/page").header("X-Cache"), "HIT");
  gateway.post("/edit", "");
  EXPECT_EQ(gateway.get("/page").header("X-Cache"), "MISS");
  EXPECT_EQ(gateway.get("/here").status, 200);
  EXPECT_THAT(gateway.statuses("/there", 2), ElementsAre(200, 429));
  EXPECT_THAT(pages.keys(), AllOf(Contains(HasSubstr(":named:")), Not(Contains(HasSubstr(":two:")))));
  EXPECT_THAT(main.keys(), Not(Contains(HasSubstr("cache"))));
}

TEST(RedisSettings, SalesAndLinksRefuseARedisThatMayEvictThemUnlessTold) {
  const RedisServer redis{{"--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"}};
  const Gateway gateway{redis.block(), with_health};
  EXPECT_THAT(gateway.admin("PUT", "sales/drop", R"({"total":1})"),
              FieldsAre(503, _, HasSubstr("maxmemory-policy"), _));
  EXPECT_EQ(create(gateway, "url=http://a.test/").status, 503);
  EXPECT_TRUE(gateway.logs_error("allkeys-lru"));
  EXPECT_EQ(redis_status(gateway), "degraded");
  ASSERT_EQ(gateway.reload(redis.block("allow_eviction on;"), with_health).status, 0);
  EXPECT_EQ(create(gateway, "url=http://a.test/").status, 200);
  EXPECT_EQ(redis_status(gateway), "up");
}

TEST(RedisSettings, EvictionOfCountsAndALackOfPersistenceAreLogged) {
  const RedisServer redis{{"--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru"}};
  const Gateway gateway{redis.block(), with_health};
  EXPECT_TRUE(gateway.logs_error("volatile-lru, so it may forget counts"));
  EXPECT_TRUE(gateway.logs_error("has no append-only file"));
  EXPECT_EQ(create(gateway, "url=http://a.test/").status, 200);
}

TEST(RedisSettings, AFullRedisShowsInTheLogAndInHealth) {
  const RedisServer redis{{"--appendonly", "yes"}};
  const Gateway gateway{redis.block(), with_health};
  put_sale(gateway, R"({"total":9})");
  redis.command({"CONFIG", "SET", "maxmemory", "1"});
  for (int i = 0; i < 5; ++i) EXPECT_EQ(claim(gateway, "ann").status, 503);
  EXPECT_EQ(redis_status(gateway), "degraded");
  EXPECT_THAT(gateway.admin("GET", "status").json("/data/redis/main/cause"), HasSubstr("is full"));
  redis.command({"CONFIG", "SET", "maxmemory", "0"});
  EXPECT_TRUE(gateway.logs_error("this is over"));
  EXPECT_EQ(redis_status(gateway), "up");
  EXPECT_EQ(occurrences(gateway.error_log(), "is full, and refuses"), 1U);
}

TEST(RedisSettings, ReplicasAreAwaitedEvenByAUserWhoMayNotCallInfo) {
  const RedisServer primary{{"--repl-diskless-sync-delay", "0"}};
  RedisServer replica{{"--replicaof", "127.0.0.1", std::to_string(primary.port())}};
  RedisClient writer = primary.client();
  ASSERT_TRUE(eventually([&] { return writer.command({"WAIT", "1", "100"}).number() == 1; }));
  writer.command({"SET", "marker", ""});
  ASSERT_EQ(writer.command({"WAIT", "1", "10000"}).number(), 1);
  primary.command({"ACL", "SETUSER", "gateway", "on", ">word", "~sluice:*", "&sluice:*", "+@all", "-@dangerous"});
  const Gateway gateway{primary.block("user gateway; password word; replica_timeout 1h;"), buyer_routes};
  put_sale(gateway, R"({"total":9})");
  replica.freeze();
  HttpClient client = gateway.connect();
  client.start(claim_request("ann"));
  EXPECT_FALSE(client.readable(1s));
  replica.thaw();
  EXPECT_EQ(client.read_response().status, 200);
}

class DamagedFiles : public Test {
 protected:
  DamagedFiles() { EXPECT_EQ(gateway_.stop(), 0); }

  void expect_only_plain_routes_serve(std::string_view advice) {
    gateway_.start();
    EXPECT_EQ(gateway_.get("/plain").status, 200);
    EXPECT_EQ(visit(gateway_, "s/" + code_).status, 503);
    EXPECT_TRUE(gateway_.logs_error(advice));
  }

  bool recovers() const {
    return eventually([&] { return visit(gateway_, "s/" + code_).status == 302; });
  }

  Gateway gateway_{"", buyer_routes + "location /plain { respond 200; }"};
  const std::string code_ = shorten(gateway_, "url=http://a.test/");
  const std::string file_ = gateway_.path("data/appendonlydir/appendonly.aof.1.incr.aof");
  const std::string manifest_ = gateway_.path("data/appendonlydir/appendonly.aof.manifest");
};

TEST_F(DamagedFiles, ZerosInTheFileStopOnlyTheRoutesThatNeedRedisUntilItIsRepaired) {
  const std::string damaged = read_file(file_) + std::string(100, '\0') + "\r\n";
  write_file(file_, damaged);
  expect_only_plain_routes_serve("redis-check-aof --fix");
  EXPECT_EQ(read_file(file_), damaged);
  EXPECT_EQ(run({"redis-check-aof", "--fix", manifest_}, {.input = "y\n"}).status, 0);
  EXPECT_TRUE(recovers());
}

TEST_F(DamagedFiles, AMissingManifestIsNotTakenForAnEmptyServer) {
  const std::string manifest = read_file(manifest_);
  std::filesystem::remove(manifest_);
  expect_only_plain_routes_serve("is missing");
  for (const std::string& line : lines(manifest)) EXPECT_THAT(gateway_.error_log(), HasSubstr(line));
  write_file(manifest_, manifest);
  EXPECT_TRUE(recovers());
}

TEST(PrivateRedis, AStopDuringTheLoadAfterACrashLeavesATornCommandToBeCut) {
  const TempDir programs;
  const std::string path = std::getenv("PATH");
  const auto launch_with = [&](std::string_view options) {
    write_file(programs.path("redis-server"),
               fmt::format("#!/bin/sh\nPATH='{}' exec redis-server \"$@\" {}\n", path, options));
    std::filesystem::permissions(programs.path("redis-server"), std::filesystem::perms::owner_all);
  };
  launch_with("");
  Gateway gateway{"", "location / { redis_command INCR $uri; }", {.process = {.env = {"PATH=" + programs.path("")}}}};
  for (int i = 0; i < 3000; ++i) ASSERT_EQ(gateway.get("/count").status, 200);

  launch_with("--key-load-delay 1000");
  const pid_t redis = gateway.process().children().at(0);
  ::kill(redis, SIGSTOP);
  std::ofstream{gateway.path("data/appendonlydir/appendonly.aof.1.incr.aof"), std::ios::app} << "*3\r\n$3\r\nSET\r\n$1";
  ::kill(redis, SIGKILL);
  ASSERT_TRUE(eventually([&] {
    return run({"redis-cli", "-s", gateway.path("data/redis.sock"), "PING"}).out.starts_with("LOADING");
  }));
  ASSERT_EQ(gateway.stop(), 0);

  launch_with("");
  gateway.start();
  EXPECT_THAT(gateway.get("/count").body, HasSubstr("3001"));
}

TEST(RedisMoves, ADeletedLinkStopsRedirectingThoughTheOldPrimaryStaysUp) {
  const RedisSentinels redis;
  const Gateway one{redis.block(), buyer_routes};
  const Gateway other{redis.block(), buyer_routes};
  const std::string code = shorten(one, "url=http://a.test/");
  redis.synchronise();
  // The sentinels can then not make it follow the new primary.
  redis.primary.command({"ACL", "SETUSER", "default", "-slaveof", "-replicaof"});
  redis.fail_over();
  ASSERT_TRUE(eventually([&] { return contains(redis.replica.command({"CLIENT", "LIST"}).text, "cmd=eval"); }));
  ASSERT_TRUE(eventually([&] {
    EXPECT_NE(visit(other, "s/" + code).status, 500);
    one.admin("DELETE", "links/" + code);
    return !contains(PrintToString(redis.replica.keys()), ":l:" + code);
  }));
  EXPECT_TRUE(eventually([&] { return visit(other, "s/" + code).status == 404; }, 5s));
}

TEST(RedisMoves, AClaimWaitsForItsSlotToFinishMoving) {
  const RedisCluster redis{{}, RedisCluster::Shape::without_replicas};
  const Gateway gateway{redis.block("timeout 300ms;"), sale_routes};
  put_sale(gateway, R"({"total":9})");
  const int slot = redis.slot_of("drop");
  const int from = RedisCluster::first_owner(slot);
  const int to = (from + 1) % 3;
  redis.begin_move(slot, from, to);
  redis.move_keys(slot, from, to, 1);
  HttpClient client = gateway.connect();
  client.start(claim_request("ann"));
  EXPECT_FALSE(client.readable(1s));
  redis.move_keys(slot, from, to);
  redis.finish_move(slot, from, to);
  EXPECT_EQ(client.read_response().status, 200);
}

TEST(RedisMoves, AKnownLinkRedirectsWhileRedisTakesSubscriptionsAndNothingElse) {
  const RedisServer redis;
  const Gateway gateway{redis.block(), buyer_routes};
  const std::string code = shorten(gateway, "url=http://a.test/");
  ASSERT_TRUE(eventually([&] {
    const long long before = redis.calls("get");
    return visit(gateway, "s/" + code).status == 302 && redis.calls("get") == before;
  }));
  redis.command({"ACL", "SETUSER", "default", "-get"});
  redis.command({"CLIENT", "KILL", "TYPE", "pubsub"});
  ASSERT_TRUE(eventually([&] { return redis.calls("subscribe") == 2; }));
  EXPECT_TRUE(throughout(500ms, [&] { return visit(gateway, "s/" + code).status == 302; }));
}

TEST(ExpiredLinks, OneThatArrivesLongExpiredKeepsItsClicksForTheFullTime) {
  const Gateway gateway{"shortlink_keep_expired 4s;", link_routes};
  gateway.admin("POST", "link-import", "code,url,expires_at,clicks\nold,http://a.test/,2020-01-01T00:00:00Z,7\n");
  shorten(gateway, "url=http://a.test/&custom_code=edited");
  ASSERT_EQ(gateway.admin("PATCH", "links/edited", R"({"expires_at":1600000000})").status, 200);
  ASSERT_EQ(gateway.reload("shortlink_keep_expired 5s;", link_routes).status, 0);
  EXPECT_TRUE(
      throughout(2s, [&] { return visit(gateway, "old").status == 410 && visit(gateway, "edited").status == 410; }));
  EXPECT_EQ(statistic(gateway, "old", "clicks"), "7");
}

TEST(ExpiredLinks, OnlyAnOperatorFreesACodeThatWasUsed) {
  const Gateway gateway{"shortlink_keep_expired 1s;", link_routes};
  shorten(gateway, "url=http://a.test/&custom_code=mine");
  ASSERT_EQ(gateway.admin("PATCH", "links/mine", R"({"expires_at":1600000000})").status, 200);
  ASSERT_TRUE(eventually([&] { return gateway.admin("GET", "links/mine").status == 404; }));
  EXPECT_EQ(create(gateway, "url=http://stranger.test/&custom_code=mine").json("/error"), "code_taken");
  EXPECT_EQ(gateway.admin("DELETE", "links/mine").status, 200);
  EXPECT_EQ(create(gateway, "url=http://stranger.test/&custom_code=mine").status, 200);
}

TEST_F(DamagedFiles, AFileThatHasLostItsEndIsNotLoadedUnasked) {
  const std::string whole = read_file(file_);
  write_file(file_, whole.substr(0, whole.size() / 2));
  expect_only_plain_routes_serve("is shorter than");
  write_file(file_, whole);
  EXPECT_TRUE(recovers());
}

TEST(RedisPlacement, AnotherDatabaseOrABlockThatTakesThePrivateNameIsAMoveToo) {
  const RedisServer first;
  const RedisServer second;
  const std::string also_second = buyer_routes + "location /other { redis_use b; shortlink_create; }";
  const Gateway gateway{first.block("", "a") + second.block("", "b"), also_second};
  EXPECT_NE(gateway.reload(second.block("", "b") + first.block("", "a"), also_second).status, 0);
  EXPECT_THAT(gateway.reload(first.block("database 1;", "a"), buyer_routes).err, HasSubstr("another database"));

  const Gateway alone{"", buyer_routes};
  shorten(alone, "url=http://a.test/");
  EXPECT_NE(alone.reload(first.block("", "private"), buyer_routes).status, 0);
}

}  // namespace
}  // namespace sluice::test
