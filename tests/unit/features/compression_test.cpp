#include <zlib.h>

#include <random>

#include <gtest/gtest.h>

#include "features/compression/accept_encoding.hpp"
#include "features/compression/compressor.hpp"
#include "unit/support/fake_request.hpp"

namespace sluice::features::compression {
namespace {

TEST(AcceptEncoding, QualitiesAreReadAndAnythingMalformedIsARefusal) {
  for (const auto& [field, quality] : std::vector<std::pair<std::string_view, int>>{{"gzip", 1000},
                                                                                    {"br,GZip ; Q=0.25", 250},
                                                                                    {"gzip;q=1.000", 1000},
                                                                                    {"gzip;q=0.", 0},
                                                                                    {"gzip;q=0.001", 1},
                                                                                    {"gzip;q=0, gzip", 0},
                                                                                    {"gzip;q=1.5", 0},
                                                                                    {"gzip;q=", 0},
                                                                                    {"gzip;q=0.5x", 0},
                                                                                    {"xgzip, gzipx, *", 0}}) {
    Headers headers;
    headers.add("accept-encoding", field);
    EXPECT_EQ(quality_of(headers, "gzip"), quality) << field;
  }
}

// As much as can be decoded.
std::string gunzip(std::string input) {
  std::string out(1 << 21, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(input.data()),
                  .avail_in = static_cast<uInt>(input.size()),
                  .next_out = reinterpret_cast<Bytef*>(out.data()),
                  .avail_out = static_cast<uInt>(out.size())};
  inflateInit2(&stream, 31);
  inflate(&stream, Z_SYNC_FLUSH);
  inflateEnd(&stream);
  return out.substr(0, stream.total_out);
}

TEST(Compressor, AfterEveryFlushTheClientCanDecodeAllThatWasWritten) {
  std::minstd_rand random{14};
  CompressedCopies copies{0};
  for (int round = 0; round < 60; ++round) {
    FakeRequest request;
    const CodingSettings settings{.coding = &gzip_coding, .encoder = {round % 3 == 0 ? 4 : 1}};
    const std::optional<std::uint64_t> length = round % 2 == 0 ? std::optional<std::uint64_t>{1000} : std::nullopt;
    Exchange& exchange = request.exchange;
    exchange.reply.add_filter(FilterStage::encode,
                              exchange.make<Compressor>(exchange.response, settings, length, copies));
    std::string written;
    for (auto left = 1 + random() % 8; left > 0; --left) {
      std::string data(random() % 3 == 0 ? 0 : random() % (1 << random() % 17), '\0');
      const auto alphabet = 1 + random() % 256;
      for (char& byte : data) byte = static_cast<char>(random() % alphabet);
      written += data;
      const Piece piece{data, random() % 2 == 0, left == 1};
      ASSERT_TRUE(request.finish(exchange.reply.write(piece)));
      if (!piece.flush && !piece.last) continue;
      ASSERT_TRUE(gunzip(request.stream.received) == written) << "round " << round;
    }
  }
}

TEST(Compressor, ACachedBodyIsCompressedOnceAndNoOtherBodyIsGivenItsCopy) {
  static int calls = 0;
  const Coding counted{
      "counted", [](std::string_view input, const EncoderSettings&) { return fmt::format("{} {}", input, ++calls); }};
  const CodingSettings settings{.coding = &counted};
  CompressedCopies copies{1 << 20};
  const CachedBody cached{"digest", "stored"};
  const auto send = [&](std::string_view body) {
    FakeRequest request;
    Exchange& exchange = request.exchange;
    exchange.response.cached_body = &cached;
    exchange.reply.add_filter(FilterStage::encode,
                              exchange.make<Compressor>(exchange.response, settings, body.size(), copies));
    request.finish(exchange.reply.write(body, true));
    return request.stream.received;
  };
  EXPECT_EQ(send(cached.text), "stored 1");
  EXPECT_EQ(send(cached.text), "stored 1");
  EXPECT_EQ(send("edited"), "edited 2");
}

}  // namespace
}  // namespace sluice::features::compression
