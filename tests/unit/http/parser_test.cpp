#include <random>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "sluice/base/buffer.hpp"
#include "sluice/http/codec.hpp"

namespace sluice {
namespace {

enum class Side { request, response };

// Feeds the pieces to one parser, and describes every message that comes out.
std::string transcript(const std::vector<std::string_view>& pieces, Side side = Side::request) {
  MessageParser parser;
  Arena arena;
  Buffer input;
  Request request;
  Response response;
  std::string out;
  bool in_body = false;
  for (const std::string_view piece : pieces) {
    piece.copy(input.prepare(piece.size()).data(), piece.size());
    input.commit(piece.size());
    for (Parsed parsed{.complete = true}; parsed.complete;) {
      if (in_body) {
        parsed = parser.parse_body(input.bytes());
      } else if (side == Side::request) {
        parsed = parser.parse_request_head(input.text(), {}, arena, request = {});
      } else {
        parsed = parser.parse_response_head(input.text(), false, arena, response = {});
      }
      if (parsed.error) return fmt::format("error {}", parsed.error->status);
      input.consume(parsed.consumed);
      out += parsed.data;
      if (!parsed.complete) break;
      if (in_body) {
        out += parser.keep_alive() ? "|open\n" : "|close\n";
      } else {
        out += side == Side::request ? fmt::format("{} {}|", request.method, request.target)
                                     : fmt::format("{}|", response.status);
        for (const Field& field : side == Side::request ? request.headers : response.headers) {
          out += fmt::format("{}={}|", field.name, field.value);
        }
      }
      in_body = !in_body;
    }
  }
  return out;
}

void expect_at_every_split(std::string_view bytes, std::string_view expected, Side side = Side::request) {
  std::vector<std::string_view> single_bytes;
  for (std::size_t split = 0; split < bytes.size(); ++split) {
    ASSERT_EQ(transcript({bytes.substr(0, split), bytes.substr(split)}, side), expected) << split << " of " << bytes;
    single_bytes.push_back(bytes.substr(split, 1));
  }
  EXPECT_EQ(transcript(single_bytes, side), expected) << bytes;
}

const std::string chunked_head = "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n";
const std::string chunked_fields = "POST /|Host=h|Transfer-Encoding=chunked|";

TEST(Parser, RequestsParseTheSameAtEverySplit) {
  expect_at_every_split("GET /a?ids[]=1|{} HTTP/1.1\r\nHost: h\r\nA:  1 \r\nA:\r\n\r\n",
                        "GET /a?ids[]=1|{}|Host=h|A=1|A=||open\n");
  expect_at_every_split("\r\nGET http://h?q HTTP/1.0\r\n\r\n", "GET /?q||close\n");
  expect_at_every_split("PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: 3\r\n\r\nabcGET /b HTTP/1.0\r\n\r\n",
                        "PUT /|Host=h|Content-Length=3|abc|open\nGET /b||close\n");
  expect_at_every_split(chunked_head + "0\r\n\r\n", chunked_fields + "|open\n");
  expect_at_every_split(chunked_head + "2;x=\"y\"\r\nab\r\n00A\r\n0\r\n\r\n12345\r\n000;z\r\nConnection: close\r\n\r\n",
                        chunked_fields + "ab0\r\n\r\n12345|open\n");
}

TEST(Parser, ResponsesParseTheSameAtEverySplit) {
  expect_at_every_split("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 299\r\nContent-Length: 2\r\n\r\nok",
                        "100||open\n299|Content-Length=2|ok|open\n", Side::response);
  expect_at_every_split("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nT: 1\r\n\r\n",
                        "200|Transfer-Encoding=chunked|x|open\n", Side::response);
  expect_at_every_split("HTTP/1.0 200 OK\r\n\r\nuntil close", "200|until close", Side::response);
}

TEST(Parser, BadFramingIsRefusedAtEverySplit) {
  for (const char* fields : {"Content-Length: 5, 5", "Content-Length: 1\r\nContent-Length: 1", "Content-Length: +1",
                             "Content-Length: 1\r\nTransfer-Encoding: chunked", "A: b\r\n c", "A : b", "A: b\rC: d",
                             "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked", "Host: again"}) {
    expect_at_every_split(fmt::format("POST / HTTP/1.1\r\nHost: h\r\n{}\r\n\r\n", fields), "error 400");
  }
  for (const char* body :
       {"x\r\n", "1\nx", "1\r\nxy\r\n", "-1\r\n", "10000000000000000\r\n", "0x1\r\n\r\n", "0\r\n\n"}) {
    expect_at_every_split(chunked_head + body, "error 400");
  }
  expect_at_every_split("POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked, gzip\r\n\r\n", "error 501");
  expect_at_every_split("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "error 400");
  expect_at_every_split("GET / HTTP/2.0\r\n", "error 505");
}

TEST(Parser, TheLineLimitIsExact) {
  const auto with_line_of = [](std::size_t size) {
    return transcript({"GET /" + std::string(size - 16, 'a') + " HTTP/1.0\r\n\r\n"});
  };
  EXPECT_THAT(with_line_of(HeadLimits{}.line), testing::EndsWith("|close\n"));
  EXPECT_EQ(with_line_of(HeadLimits{}.line + 1), "error 414");
}

TEST(Parser, WhatTheFramerWritesIsReadBack) {
  std::mt19937 random{1};
  for (int round = 0; round < 200; ++round) {
    BodyFramer framer{true};
    std::string wire = chunked_head;
    std::string body;
    for (auto left = 1 + random() % 5; left > 0; --left) {
      const std::string piece(random() % 3 == 0 ? random() % 20'000 : random() % 4, "0\r\nx"[random() % 4]);
      const std::string_view rest = framer.frame(wire, piece, left == 1);
      wire += rest;
      body += piece;
    }
    const std::string_view bytes = wire;
    const std::size_t split = random() % bytes.size();
    ASSERT_EQ(transcript({bytes.substr(0, split), bytes.substr(split)}), chunked_fields + body + "|open\n") << round;
  }
}

TEST(Parser, DamagedMessagesReadTheSameWholeAndByteByByte) {
  const std::string valid = chunked_head + "3;e=1\r\nabc\r\n0\r\nT: 1\r\n\r\nGET / HTTP/1.1\r\nHost: h\r\n\r\n";
  std::mt19937 random{2};
  for (int round = 0; round < 3000; ++round) {
    std::string bytes = valid;
    bytes.replace(random() % bytes.size(), random() % 3, random() % 3, "\r\n :;0a\"\x80"[random() % 10]);
    std::vector<std::string_view> single_bytes;
    for (const char& byte : bytes) single_bytes.emplace_back(&byte, 1);
    ASSERT_EQ(transcript(single_bytes), transcript({bytes})) << bytes;
  }
}

}  // namespace
}  // namespace sluice
