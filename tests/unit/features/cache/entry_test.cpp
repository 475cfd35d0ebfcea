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

    const std::string text = Entry::of(reply)->text();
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
  const std::shared_ptr<const Entry> entry = Entry::of(reply);
  EXPECT_EQ(entry->text().substr(20), "200 01\r\nETag: \"a9993e364706816aba3e2571\"\r\n\r\nabc");
  EXPECT_EQ(lines_of(entry->validators()), Lines{});
}

TEST(CacheEntry, RevalidationUsesTheOriginsValidatorsAndUpdatesTheHeaders) {
  Response reply;
  reply.status = 200;
  reply.body = "abc";
  reply.headers.add("Cache-Control", "max-age=1");
  reply.headers.add("ETag", "\"v1\"");
  reply.headers.add("Last-Modified", "then");
  const std::shared_ptr<const Entry> entry = Entry::of(reply);
  EXPECT_EQ(lines_of(entry->validators()), (Lines{"If-None-Match: \"v1\"", "If-Modified-Since: then"}));

  Headers not_modified;
  not_modified.add("cache-control", "max-age=60");
  const Response updated = entry->revalidated_by(not_modified);
  EXPECT_EQ(updated.body, "abc");
  EXPECT_EQ(lines_of(updated.headers), (Lines{"ETag: \"v1\"", "Last-Modified: then", "cache-control: max-age=60"}));
}

}  // namespace
}  // namespace sluice::features::cache
