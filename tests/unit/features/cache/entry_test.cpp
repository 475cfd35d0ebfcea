#include "features/cache/entry.hpp"

#include <random>
#include <vector>

#include <gtest/gtest.h>

namespace sluice::features::cache {
namespace {

using Lines = std::vector<std::string>;

Lines lines_of(const Headers& headers) {
  Lines lines;
  for (const Field& field : headers) lines.push_back(std::string{field.name} + ": " + std::string{field.value});
  return lines;
}

TEST(CacheEntry, AnyReplySurvivesARoundTripAndAnyDamageIsDetected) {
  constexpr Field fields[] = {{"Content-Type", "text/html; charset=utf-8"},
                              {"Link", "<https://example.com:8443/>"},
                              {"X-Empty", ""},
                              {"X-Text", "caf\xc3\xa9"}};
  constexpr int statuses[] = {200, 204, 301, 404};
  std::minstd_rand random{9111};
  for (int round = 0; round < 500; ++round) {
    SCOPED_TRACE(round);
    std::string body(random() % 300, '\0');
    for (char& byte : body) byte = random() % 2 == 0 ? "\r\n"[random() % 2] : static_cast<char>(random());
    Response reply;
    reply.status = statuses[random() % std::size(statuses)];
    reply.is_default_page = random() % 2 == 0;
    reply.body = body;
    reply.headers.add("ETag", "\"v1\"");
    for (auto left = random() % 6; left > 0; --left) {
      const Field& field = fields[random() % std::size(fields)];
      reply.headers.add(field.name, field.value);
    }

    const std::string text = Entry::of(reply, {}, true)->text();
    const std::shared_ptr<const Entry> entry = Entry::read(text);
    ASSERT_TRUE(entry);
    ASSERT_EQ(entry->reply().status, reply.status);
    ASSERT_EQ(entry->reply().is_default_page, reply.is_default_page);
    ASSERT_EQ(entry->reply().body, body);
    ASSERT_EQ(lines_of(entry->reply().headers), lines_of(reply.headers));

    std::string flipped = text;
    char& byte = flipped[random() % flipped.size()];
    byte = static_cast<char>(byte ^ (1 << (random() % 8)));
    ASSERT_FALSE(Entry::read(flipped));
    ASSERT_FALSE(Entry::read(text.substr(0, random() % text.size())));
    ASSERT_FALSE(Entry::read(text + '\n'));
  }
}

TEST(CacheEntry, AGeneratedETagIsServedButNeverSentToTheOrigin) {
  Response reply;
  reply.status = 200;
  reply.body = "abc";
  reply.headers.add("Age", "7");
  const std::shared_ptr<const Entry> entry = Entry::of(reply, {}, true);
  EXPECT_EQ(entry->text().substr(20), "200 001 0 -\r\nETag: \"a9993e364706816aba3e2571\"\r\n\r\n\r\nabc");
  EXPECT_EQ(lines_of(entry->validators()), Lines{});
}

TEST(CacheEntry, HiddenFieldsAndTermsAreKeptButNoCookieIs) {
  constexpr Field hidden[] = {{"X-Accel-Expires", "5"}, {"Set-Cookie", "secret=1"}};
  Response reply{.status = 200, .content_length = 70'000, .hidden_fields = hidden};
  reply.headers.add("Set-Cookie", "secret=2");
  const std::shared_ptr<const Entry> entry = Entry::read(Entry::of(reply, {Duration{9000}, true}, false)->text());
  EXPECT_EQ(entry->text().find("secret"), std::string::npos);
  EXPECT_EQ(lines_of(entry->reply().headers), Lines{});
  ASSERT_EQ(entry->reply().hidden_fields.size(), 1U);
  EXPECT_EQ(entry->reply().hidden_fields[0].value, "5");
  EXPECT_EQ(entry->reply().content_length, 70'000);
  EXPECT_EQ(entry->stale_terms().if_error, Duration{9000});
  EXPECT_TRUE(entry->stale_terms().is_forbidden);
}

TEST(CacheEntry, RevalidationUsesTheOriginsValidatorsAndUpdatesTheHeaders) {
  Response reply;
  reply.status = 200;
  reply.body = "abc";
  reply.headers.add("Cache-Control", "max-age=1");
  reply.headers.add("ETag", "\"v1\"");
  reply.headers.add("Last-Modified", "then");
  const std::shared_ptr<const Entry> entry = Entry::of(reply, {}, true);
  EXPECT_EQ(lines_of(entry->validators()), (Lines{"If-None-Match: \"v1\"", "If-Modified-Since: then"}));

  std::vector<Field> hidden;
  Response not_modified;
  not_modified.headers.add("cache-control", "max-age=60");
  const Response updated = entry->revalidated_by(not_modified, hidden);
  EXPECT_EQ(updated.body, "abc");
  EXPECT_EQ(lines_of(updated.headers), (Lines{"ETag: \"v1\"", "Last-Modified: then", "cache-control: max-age=60"}));
}

}  // namespace
}  // namespace sluice::features::cache
