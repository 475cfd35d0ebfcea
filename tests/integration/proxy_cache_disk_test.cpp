// The folder of `proxy_cache`: restarts, limits, large files and damage.

#include <csignal>
#include <filesystem>

#include "support/bounds.hpp"
#include "support/cache_site.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

const std::string valid = "proxy_cache_valid 1h;";

Headers sized(std::size_t size) { return {{"X-Size", std::to_string(size)}}; }

TEST(DiskCache, EntriesAndTheirVariantsSurviveAKillAndAHalfWrittenFileDoesNot) {
  CacheSite site{valid};
  const auto in = [](const char* language) {
    return Headers{{"Accept-Language", language}, {"X-Reply", "Vary=Accept-Language"}};
  };
  site.ask("/page", in("en"));
  site.ask("/page", in("fr"));
  site.ask("/large", sized(2 * MiB));
  HttpClient client = site.gateway.connect();
  client.start({"GET", "/half", {{"X-Size", "2000000"}, {"X-Fault", "pause"}}});
  ASSERT_TRUE(eventually([&] { return site.files().size() == 4; }));
  EXPECT_EQ(site.gateway.stop(SIGKILL), 128 + SIGKILL);
  site.backend.release();

  site.gateway.start();
  EXPECT_EQ(site.ask("/page", in("fr")), "HIT 200 2");
  EXPECT_EQ(site.ask("/page", in("en")), "HIT 200 1");
  EXPECT_TRUE(site.gateway.get("/large").body == noise(2 * MiB));
  EXPECT_TRUE(eventually([&] { return site.files().size() == 3; }));
  EXPECT_EQ(site.ask("/half"), "MISS 200 5");
}

TEST(DiskCache, TheLeastRecentlyUsedFilesGiveWayAtMaxSize) {
  const CacheSite site{valid, "max_size=1m"};
  for (int i = 0; i < 12; ++i) {
    site.ask(fmt::format("/{}", i), sized(200 * KiB));
    ASSERT_THAT(site.ask("/0"), StartsWith("HIT"));
    std::uintmax_t bytes = 0;
    for (const fs::path& file : site.files()) bytes += fs::file_size(file);
    ASSERT_LE(bytes, MiB);
  }
  EXPECT_TRUE(site.gateway.get("/huge", sized(2 * MiB)).body == noise(2 * MiB));
  EXPECT_THAT(site.ask("/11"), StartsWith("HIT"));
  EXPECT_THAT(site.ask("/1"), StartsWith("MISS"));
}

TEST(DiskCache, AFileThatNobodyAsksForIsDeleted) {
  const CacheSite site{valid, "inactive=1s"};
  site.ask("/idle");
  site.ask("/busy");
  EXPECT_TRUE(eventually([&] { return site.ask("/busy").starts_with("HIT") && site.files().size() == 1; }));
  EXPECT_TRUE(eventually([&] { return site.files().empty(); }));
}

TEST(DiskCache, ALargeBodyIsStoredInLittleMemoryWhileItsClientReadsNothing) {
  CacheSite site{valid + "proxy_cache_lock on; proxy_cache_lock_timeout 1m; proxy_cache_lock_age 1m;"};
  HttpClient idle = site.gateway.connect();
  idle.start({"GET", "/film", sized(64 * MiB)});
  ASSERT_TRUE(site.backend.receives(1));
  const Response second = site.gateway.get("/film");
  EXPECT_EQ(second.header("X-State"), "HIT");
  const std::string film = noise(64 * MiB);
  EXPECT_TRUE(second.body == film);
  EXPECT_TRUE(idle.read_response().body == film);
  EXPECT_TRUE(memory_cap == RLIM_INFINITY || site.gateway.process().peak_rss() < 48 * MiB);
}

TEST(DiskCache, AReplyThatBreaksOffIsNotStored) {
  const CacheSite site{valid};
  try {
    EXPECT_EQ(site.gateway.get("/", {{"X-Size", "3000000"}, {"X-Fault", "cut"}}).status, 502);
  } catch (const ConnectionClosed&) {
    // The client had been sent the start of the reply.
  }
  EXPECT_TRUE(eventually([&] { return site.files().empty(); }));
  EXPECT_EQ(site.ask("/"), "MISS 200 2");
}

TEST(DiskCache, FilesAreNamedAsInNginxAndMayBeDeletedOrDamaged) {
  CacheSite site{valid + "proxy_cache_key $uri;"};
  const std::string file = site.gateway.path("cache/9/7d/6666cd76f96956469e7be39d750cc7d9");
  site.ask("/");
  ASSERT_EQ(site.ask("/"), "HIT 200 1");
  ASSERT_TRUE(fs::remove(file));
  EXPECT_EQ(site.ask("/"), "MISS 200 2");
  fs::remove_all(site.gateway.path("cache"));
  EXPECT_EQ(site.ask("/"), "MISS 200 3");
  write_file(file, replace_all(read_file(file), "200 ", "404 "));
  EXPECT_EQ(site.ask("/"), "MISS 200 4");

  ASSERT_EQ(site.gateway.stop(), 0);
  write_file(site.gateway.path("cache/notes.txt"), "This is not the cache's.");
  fs::resize_file(file, 50);
  site.gateway.start();
  EXPECT_TRUE(eventually([&] { return !file_exists(file); }));
  EXPECT_TRUE(file_exists(site.gateway.path("cache/notes.txt")));
}

TEST(DiskCache, RepliesStayWholeWhenNothingCanBeWritten) {
  const CacheSite site{valid};
  fs::remove_all(site.gateway.path("cache"));
  write_file(site.gateway.path("cache"), "");
  EXPECT_EQ(site.ask("/small"), "MISS 200 1");
  EXPECT_TRUE(site.gateway.get("/large", sized(2 * MiB)).body == noise(2 * MiB));
  EXPECT_TRUE(site.gateway.logs_error("cannot write to the cache"));
}

}  // namespace
}  // namespace sluice::test
