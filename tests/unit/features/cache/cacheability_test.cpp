#include "features/cache/cacheability.hpp"

#include <map>
#include <vector>

#include <gtest/gtest.h>

namespace sluice::features::cache {
namespace {

using namespace std::chrono_literals;

constexpr std::time_t now = 1'420'070'400;
constexpr std::string_view date_now = "Thu, 01 Jan 2015 00:00:00 GMT";
const Lifetimes lifetimes{.by_status = {{200, 600s}, {404, 30s}, {410, 0s}}, .stale = 3600s};
const Lifetimes as_in_nginx{.by_status = {{404, 30s}, {Lifetimes::any_status, 600s}}, .origin_decides = true};

Headers headers_of(const std::vector<Field>& fields) {
  Headers headers;
  for (const Field& field : fields) headers.add(field.name, field.value);
  return headers;
}

TEST(Cacheability, TheStatusDecidesWhichLifetimeApplies) {
  const std::map<int, Duration> stored{{200, 600s}, {404, 30s}};
  for (int status = 100; status < 600; ++status) {
    const std::optional<Cacheability> result = cacheability_of(status, {}, lifetimes, now);
    ASSERT_EQ(result.has_value(), stored.contains(status)) << status;
    if (!result) continue;
    EXPECT_EQ(result->fresh, stored.at(status)) << status;
  }
  for (const int status : {101, 206, 304, 412, 416})
    EXPECT_FALSE(cacheability_of(status, {}, as_in_nginx, now)) << status;
  EXPECT_EQ(cacheability_of(500, {}, as_in_nginx, now)->fresh, 600s);
}

TEST(Cacheability, TheseHeadersPreventStoring) {
  const Field cases[] = {
      {"Cache-Control", "private"},
      {"Cache-Control", "public, No-Store"},
      {"Cache-Control", "no-cache"},
      {"Cache-Control", "max-age=0"},
      {"Cache-Control", "max-age=soon"},
      {"Set-Cookie", "id=1"},
      {"Vary", "Accept, *"},
      {"X-Accel-Expires", "0"},
      {"X-Accel-Expires", "@1"},
      {"X-Accel-Buffering", "no"},
      {"Content-Type", "text/event-stream; charset=utf-8"},
      {"Expires", "Thu, 01 Jan 2015 00:00:00 GMT"},
      {"Expires", "0"},
      {"Expires", "Thu, 18 Aug 50 02:01:18 GMT"},
      {"Expires", "Thu, 18 Aug 2050 2:01:18 GMT"},
      {"Cache-Control", R"(a="b, private)"},
      {"Cache-Control", R"(a="b\"", private)"},
      {"Cache-Control", R"(private="a, b")"},
      {"CDN-Cache-Control", "no-store"},
      {"CDN-Cache-Control", "private"},
      {"CDN-Cache-Control", "max-age=0"},
  };
  for (const Field& field : cases) {
    EXPECT_FALSE(cacheability_of(200, headers_of({field}), lifetimes, now)) << field.name << ": " << field.value;
  }
  EXPECT_FALSE(cacheability_of(200, headers_of({{"Cache-Control", "max-age=60"}, {"Age", "60"}}), lifetimes, now));
}

TEST(Cacheability, HeadersSetTheLifetimesTheSharingAndTheVariants) {
  using enum Sharing;
  struct Case {
    std::vector<Field> fields;
    Cacheability expected;
  };
  const Case cases[] = {
      {{{"Content-Type", "text/html"}}, {0s, 600s, 3600s, anonymous, ""}},
      {{{"Cache-Control", "max-age=60"}}, {0s, 60s, 3600s, anonymous, ""}},
      {{{"Cache-Control", "max-age=\"60\""}}, {0s, 60s, 3600s, anonymous, ""}},
      {{{"Cache-Control", "max-age=99999999999999999999"}}, {0s, 600s, 3600s, anonymous, ""}},
      {{{"Cache-Control", "max-age=60"}, {"Age", "45"}}, {45s, 15s, 3600s, anonymous, ""}},
      {{{"Cache-Control", "max-age=60"}, {"Expires", "0"}}, {0s, 60s, 3600s, anonymous, ""}},
      {{{"Cache-Control", "max-age=60"}, {"X-Accel-Expires", "5"}}, {0s, 5s, 3600s, anonymous, ""}},
      {{{"Cache-Control", "public"}}, {0s, 600s, 3600s, everyone, ""}},
      {{{"Cache-Control", "max-age=60, s-maxage=20"}}, {0s, 20s, 0s, everyone, ""}},
      {{{"Cache-Control", "must-revalidate"}}, {0s, 600s, 0s, authorised, ""}},
      {{{"Cache-Control", "proxy-revalidate"}}, {0s, 600s, 0s, anonymous, ""}},
      {{{"Cache-Control", R"(a="max-age=5, no-store", max-age=60)"}}, {0s, 60s, 3600s, anonymous, ""}},
      {{{"Cache-Control", "max-age=60"}, {"Age", "soon"}}, {0s, 60s, 3600s, anonymous, ""}},
      {{{"Cache-Control", "max-age=60"}, {"Age", "10, 50"}}, {10s, 50s, 3600s, anonymous, ""}},
      {{{"Cache-Control", "max-age=60"}, {"Date", "Wed, 31 Dec 2014 23:59:39 GMT"}}, {20s, 40s, 3600s, anonymous, ""}},
      {{{"Date", date_now}, {"Expires", "Thu, 01 Jan 2015 00:01:00 GMT"}}, {0s, 60s, 3600s, anonymous, ""}},
      {{{"Date", "Thu, 01 Jan 2015 01:00:00 GMT"}, {"Expires", "Thu, 01 Jan 2015 01:01:00 GMT"}},
       {0s, 60s, 3600s, anonymous, ""}},
      {{{"Cache-Control", "no-store"}, {"CDN-Cache-Control", "max-age=60"}}, {0s, 60s, 3600s, anonymous, ""}},
      {{{"Cache-Control", "max-age=5"}, {"CDN-Cache-Control", R"(max-age="60")"}}, {0s, 5s, 3600s, anonymous, ""}},
      {{{"Cache-Control", "s-maxage=20, stale-while-revalidate=9"}}, {0s, 20s, 9s, everyone, ""}},
      {{{"Cache-Control", "max-age=20, stale-while-revalidate=9"}, {"Age", "25"}}, {25s, 0s, 4s, anonymous, ""}},
      {{{"Cache-Control", "must-revalidate, stale-while-revalidate=9"}}, {0s, 600s, 0s, authorised, ""}},
      {{{"Vary", "Accept, Origin"}, {"Vary", "X-A"}}, {0s, 600s, 3600s, anonymous, "accept,origin,x-a,"}},
      {{{"Content-Encoding", "gzip"}}, {0s, 600s, 3600s, anonymous, "accept-encoding,"}},
      {{{"Content-Encoding", "br"}, {"Vary", "Accept-Encoding"}}, {0s, 600s, 3600s, anonymous, "accept-encoding,"}},
  };
  for (const auto& [fields, expected] : cases) {
    SCOPED_TRACE(testing::Message{} << fields.back().name << ": " << fields.back().value);
    const std::optional<Cacheability> result = cacheability_of(200, headers_of(fields), lifetimes, now);
    ASSERT_TRUE(result);
    EXPECT_EQ(result->age, expected.age);
    EXPECT_EQ(result->fresh, expected.fresh);
    EXPECT_EQ(result->stale, expected.stale);
    EXPECT_EQ(result->sharing, expected.sharing);
    EXPECT_EQ(result->vary, expected.vary);
  }
}

TEST(Cacheability, UnderNginxsDirectivesTheOriginsLifetimeWins) {
  const auto fresh = [](int status, const std::vector<Field>& fields) {
    const std::optional<Cacheability> result = cacheability_of(status, headers_of(fields), as_in_nginx, now);
    return result ? result->fresh : -1s;
  };
  EXPECT_EQ(fresh(404, {}), 30s);
  EXPECT_EQ(fresh(404, {{"Cache-Control", "max-age=9000"}}), 9000s);
  EXPECT_EQ(fresh(200, {{"Cache-Control", "no-cache"}, {"X-Accel-Expires", "5"}}), 5s);
  EXPECT_EQ(fresh(200, {{"Cache-Control", "private"}, {"X-Accel-Expires", "5"}}), -1s);
  EXPECT_EQ(fresh(200, {{"Cache-Control", "private"}, {"CDN-Cache-Control", "max-age=5"}}), -1s);
  EXPECT_EQ(fresh(200, {{"Cache-Control", "no-store"}, {"CDN-Cache-Control", "public"}}), -1s);
}

TEST(Cacheability, OnlySomeRequestHeadersBypassTheCache) {
  const std::pair<Field, bool> cases[] = {
      {{"Range", "bytes=0-1"}, false},
      {{"Upgrade", "websocket"}, true},
      {{"If-Match", "*"}, true},
      {{"If-Unmodified-Since", "Thu, 01 Jan 2015 00:00:00 GMT"}, true},
      {{"Cache-Control", "no-store"}, true},
      {{"Connection", "close, Accept-Language"}, true},
      {{"Connection", "Keep-Alive, TE"}, false},
      {{"Cache-Control", "no-cache, max-age=0"}, false},
      {{"If-None-Match", "\"a\""}, false},
  };
  for (const auto& [field, bypasses] : cases) {
    EXPECT_EQ(needs_origin(headers_of({field}), true), bypasses) << field.name << ": " << field.value;
  }
}

TEST(Cacheability, AVariantKeepsMissingEmptyAndRepeatedHeadersApart) {
  EXPECT_EQ(variant_of(headers_of({{"Other", "1"}}), "a,b,"), "\n\n");
  EXPECT_EQ(variant_of(headers_of({{"A", ""}}), "a,b,"), "\r\n\n");
  EXPECT_EQ(variant_of(headers_of({{"B", "2"}, {"A", "1"}}), "a,b,"), "1\r\n2\r\n");
  EXPECT_EQ(variant_of(headers_of({{"A", "1"}, {"a", "2"}}), "a,b,"), "1\r2\r\n\n");
  EXPECT_EQ(variant_of(headers_of({{"Accept-Encoding", "br, ,gzip "}}), "accept-encoding,"),
            variant_of(headers_of({{"Accept-Encoding", "br"}, {"Accept-Encoding", "gzip"}}), "accept-encoding,"));
  EXPECT_NE(variant_of(headers_of({{"Accept-Encoding", ""}}), "accept-encoding,"), variant_of({}, "accept-encoding,"));
}

}  // namespace
}  // namespace sluice::features::cache
