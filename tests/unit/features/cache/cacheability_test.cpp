#include "features/cache/cacheability.hpp"

#include <map>
#include <vector>

#include <gtest/gtest.h>

namespace sluice::features::cache {
namespace {

using namespace std::chrono_literals;

constexpr Lifetimes lifetimes{.ttl = 600s, .negative_ttl = 30s, .stale = 3600s};

Headers headers_of(const std::vector<Field>& fields) {
  Headers headers;
  for (const Field& field : fields) headers.add(field.name, field.value);
  return headers;
}

TEST(Cacheability, TheStatusDecidesWhichLifetimeApplies) {
  const std::map<int, Duration> stored{{200, 600s}, {203, 600s}, {204, 600s}, {300, 600s},
                                       {301, 600s}, {308, 600s}, {404, 30s},  {410, 30s}};
  for (int status = 100; status < 600; ++status) {
    const std::optional<Cacheability> result = cacheability_of(status, {}, lifetimes);
    ASSERT_EQ(result.has_value(), stored.contains(status)) << status;
    if (!result) continue;
    EXPECT_EQ(result->fresh, stored.at(status)) << status;
  }
  EXPECT_FALSE(cacheability_of(404, {}, {.ttl = 600s}));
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
  };
  for (const Field& field : cases) {
    EXPECT_FALSE(cacheability_of(200, headers_of({field}), lifetimes)) << field.name << ": " << field.value;
  }
  EXPECT_FALSE(cacheability_of(200, headers_of({{"Cache-Control", "max-age=60"}, {"Age", "60"}}), lifetimes));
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
      {{{"Vary", "Accept, Origin"}, {"Vary", "X-A"}}, {0s, 600s, 3600s, anonymous, "accept,origin,x-a,"}},
      {{{"Content-Encoding", "gzip"}}, {0s, 600s, 3600s, anonymous, "accept-encoding,"}},
      {{{"Content-Encoding", "br"}, {"Vary", "Accept-Encoding"}}, {0s, 600s, 3600s, anonymous, "accept-encoding,"}},
  };
  for (const auto& [fields, expected] : cases) {
    SCOPED_TRACE(testing::Message{} << fields.back().name << ": " << fields.back().value);
    const std::optional<Cacheability> result = cacheability_of(200, headers_of(fields), lifetimes);
    ASSERT_TRUE(result);
    EXPECT_EQ(result->age, expected.age);
    EXPECT_EQ(result->fresh, expected.fresh);
    EXPECT_EQ(result->stale, expected.stale);
    EXPECT_EQ(result->sharing, expected.sharing);
    EXPECT_EQ(result->vary, expected.vary);
  }
}

TEST(Cacheability, OnlySomeRequestHeadersBypassTheCache) {
  const std::pair<Field, bool> cases[] = {
      {{"Range", "bytes=0-1"}, true},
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
    Request request;
    request.headers = headers_of({field});
    EXPECT_EQ(needs_origin(request), bypasses) << field.name << ": " << field.value;
  }
}

TEST(Cacheability, AVariantKeepsMissingEmptyAndRepeatedHeadersApart) {
  EXPECT_EQ(variant_of(headers_of({{"Other", "1"}}), "a,b,"), "\n\n");
  EXPECT_EQ(variant_of(headers_of({{"A", ""}}), "a,b,"), "\r\n\n");
  EXPECT_EQ(variant_of(headers_of({{"B", "2"}, {"A", "1"}}), "a,b,"), "1\r\n2\r\n");
  EXPECT_EQ(variant_of(headers_of({{"A", "1"}, {"a", "2"}}), "a,b,"), "1\r2\r\n\n");
}

}  // namespace
}  // namespace sluice::features::cache
