#include <random>

#include <gtest/gtest.h>

#include "features/fastcgi/codec.hpp"

namespace sluice::features::fastcgi {
namespace {

std::string record(char type, std::string_view content, std::size_t padding = 0) {
  std::string bytes{1,
                    type,
                    0,
                    1,
                    static_cast<char>(content.size() >> 8U),
                    static_cast<char>(content.size()),
                    static_cast<char>(padding),
                    0};
  return bytes.append(content).append(padding, '\0');
}

const std::string end_records = record(6, "") + record(3, std::string(8, '\0'));

// Gives the status, the body and the diagnostics, or else "invalid" or "incomplete".
std::string decode(std::string_view bytes, std::size_t piece_size) {
  const std::unique_ptr<upstream::Codec> codec = make_codec();
  codec->begin_request({}, false);
  Arena arena;
  Response head;
  std::string input;
  std::string body;
  bool has_head = false;
  for (std::size_t at = 0; at < bytes.size(); at += piece_size) {
    input += bytes.substr(at, piece_size);
    while (true) {
      const Parsed parsed = has_head ? codec->decode_body(input) : codec->decode_head(input, 1000, arena, head);
      if (parsed.error) return "invalid";
      body += parsed.data;
      input.erase(0, parsed.consumed);
      if (!parsed.complete) break;
      if (std::exchange(has_head, true))
        return std::to_string(head.status) + ' ' + body + ' ' + codec->take_diagnostics();
    }
  }
  return "incomplete";
}

TEST(FastCgiCodec, AReplyReadsTheSameHoweverItIsDividedIntoRecordsAndReads) {
  std::mt19937 random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat
  const std::string output = "X-A: b\r\nStatus: 404 Gone\r\n\r\nthe body";
  for (int round = 0; round < 2000; ++round) {
    std::string bytes;
    std::string diagnostics;
    for (std::size_t at = 0, size = 0; at < output.size(); at += size) {
      bytes += record(6, output.substr(at, size = 1 + random() % 20), random() % 9);
      if (random() % 4 != 0) continue;
      bytes += record(7, "e", random() % 9);
      diagnostics += 'e';
    }
    ASSERT_EQ(decode(bytes + end_records, 1 + random() % 50), "404 the body " + diagnostics) << round;
    ASSERT_EQ(decode(bytes, 1 + random() % 50), "incomplete") << round;
  }
}

TEST(FastCgiCodec, WhatIsNotAWholeCgiReplyIsInvalid) {
  for (const std::string& bytes :
       {std::string{"HTTP/1.1 200 OK\r\n\r\n"}, end_records, record(6, "Status: abc\n\n"), record(6, "Status: 101\n\n"),
        record(6, "Content-Length: 9\n\nshort") + end_records, record(6, "X: " + std::string(2000, 'x'))})
    EXPECT_EQ(decode(bytes, 7), "invalid") << bytes;
  EXPECT_EQ(decode(record(6, "Location: /a\n\n") + end_records, 7), "302  ");
}

}  // namespace
}  // namespace sluice::features::fastcgi
