// The cache as gateways share it, on one Redis and on Cluster.

#include <random>

#include "support/any_redis.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

class SharedCache : public AnyRedis {
 protected:
  std::string http() const { return block() + backend.upstream() + "access_log off;"; }

  Script script = held;
  std::atomic<int> version = 0;
  Backend backend{[this](Call& call) { script(call); }};
  std::string server = "location / { cache key=$uri ttl=1h; proxy_pass http://backend; }" + observed;
  Gateway first{http(), server};
  Gateway second{http(), server};
};
SLUICE_ON_ANY_REDIS(SharedCache);

TEST_P(SharedCache, FiveHundredRequestsForAColdKeyReachTheOriginOnce) {
  ASSERT_TRUE(allow_descriptors(2000));
  std::vector<HttpClient> clients;
  for (int i = 0; i < 500; ++i) clients.emplace_back((i % 2 ? first : second).port()).start({"GET", "/cold"});
  ASSERT_TRUE(backend.receives(1));
  EXPECT_TRUE(throughout(300ms, [&] { return backend.requests().size() == 1; }));
  backend.release();
  for (HttpClient& client : clients) EXPECT_EQ(client.read_response().body, "/cold");
  EXPECT_THAT(backend.requests(), SizeIs(1));
}

TEST_P(SharedCache, WaitersGoOnWhenTheFillerDies) {
  HttpClient filler = first.connect(), waiter = second.connect();
  filler.start({"GET", "/a"});
  ASSERT_TRUE(backend.receives(1));
  waiter.start({"GET", "/a"});
  EXPECT_EQ(first.stop(SIGKILL), 128 + SIGKILL);
  backend.release();
  EXPECT_EQ(waiter.read_response().body, "/a");
  EXPECT_EQ(second.get("/a").header("X-Cache"), "HIT");
}

TEST_P(SharedCache, WaitersGoOnWhenTheFillFails) {
  script = [this](Call& call) {
    call.hold();
    call.reply({.status = version++ == 0 ? 500 : 200});
  };
  HttpClient filler = first.connect(), waiter = second.connect();
  filler.start({"GET", "/a"});
  ASSERT_TRUE(backend.receives(1));
  waiter.start({"GET", "/a"});
  backend.release();
  EXPECT_EQ(filler.read_response().status, 500);
  EXPECT_EQ(waiter.read_response().status, 200);
}

TEST_P(SharedCache, ASlowFillNeverOverwritesALaterWrite) {
  script = [this](Call& call) {
    const int read = call.request.method == "GET" ? version.load() : ++version;
    if (read == 0) call.hold();
    call.reply({.body = std::to_string(read)});
  };
  HttpClient slow = first.connect();
  slow.start({"GET", "/a"});
  ASSERT_TRUE(backend.receives(1));
  second.post("/a", "");
  backend.release();
  slow.read_response();
  EXPECT_EQ(first.get("/a").body, "1");
  EXPECT_EQ(second.get("/a").body, "1");
}

TEST_P(SharedCache, NoGatewayServesAnOldValueASecondAfterAWrite) {
  using Clock = std::chrono::steady_clock;
  script = [this](Call& call) {
    const int read = call.request.method == "GET" ? version.load() : ++version;
    pace(Duration{std::stoi(call.request.header("X-Delay"))});
    call.reply({.body = std::to_string(read)});
  };
  std::mutex mutex;
  std::vector<Clock::time_point> replaced;  // by version
  std::atomic<bool> is_over = false;
  in_parallel(7, [&](int place) {
    std::mt19937 random(place);
    const auto delay = [&] { return Headers{{"X-Delay", std::to_string(random() % 120)}}; };
    // Bursts of writes, with pauses in which an old value would show.
    for (int write = 1; place == 0 && write <= 12; ++write) {
      (random() % 2 ? first : second).post("/a", "", delay());
      std::unique_lock lock{mutex};
      replaced.push_back(Clock::now());
      lock.unlock();
      pace(write % 4 == 0 ? 1300ms : Duration{random() % 60});
    }
    if (place == 0) is_over = true;
    for (int reads = 0; !is_over && reads < 10'000; ++reads, pace(5ms)) {
      const Clock::time_point asked = Clock::now();
      const std::size_t seen = std::stoul((place % 2 ? first : second).get("/a", delay()).body);
      const std::scoped_lock lock{mutex};
      EXPECT_TRUE(seen >= replaced.size() || asked < replaced[seen] + 1s) << seen;
    }
  });
  EXPECT_GT(first.metric(R"(sluice_cache_requests_total{status="hit"})"), 0);
}

TEST_P(SharedCache, IsPurgedByKeyOrPrefixOnEveryGateway) {
  backend.release();
  for (const char* target : {"/one", "/a*/1", "/a*/2", "/a*/3", "/ab/1"}) {
    first.get(target);
    EXPECT_EQ(second.get(target).header("X-Cache"), "HIT");
  }
  EXPECT_TRUE(is_error(first.admin("DELETE", "cache"), 400));
  EXPECT_EQ(first.admin("DELETE", "cache?key=%2Fone").json("/data/purged"), "1");
  EXPECT_EQ(first.admin("DELETE", "cache?prefix=/a*").json("/data/purged"), "3");
  for (const char* target : {"/one", "/a*/1", "/a*/2", "/a*/3"})
    EXPECT_TRUE(eventually([&] { return second.get(target).header("X-Cache") == "MISS"; })) << target;
  EXPECT_EQ(second.get("/ab/1").header("X-Cache"), "HIT");
}

}  // namespace
}  // namespace sluice::test
