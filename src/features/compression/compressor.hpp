#pragma once

#include "features/compression/settings.hpp"
#include "sluice/base/lru_cache.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::compression {

// One worker's compressed copies of cached replies, by their digest and the encoder's settings.
using CompressedCopies = LruCache<std::shared_ptr<const std::string>>;

// The filter that compresses one reply's body.
class Compressor final : public BodyFilter {
 public:
  // `length` is that of the uncompressed body, if it is known.
  Compressor(const Response& response, const CodingSettings& settings, std::optional<std::uint64_t> length,
             CompressedCopies& copies)
      : response_(response), settings_(settings), length_(length), copies_(copies) {}

  Task<bool> write(Piece piece) override;

  const Coding& coding() const { return *settings_.coding; }
  // The uncompressed size divided by the compressed. It is absent until the body has ended.
  std::optional<double> ratio() const;

 private:
  std::string_view compress_whole(std::string_view body);

  const Response& response_;
  const CodingSettings& settings_;
  std::optional<std::uint64_t> length_;
  CompressedCopies& copies_;
  std::string gathered_;
  std::unique_ptr<Encoder> encoder_;
  bool has_unflushed_input_ = false;
  std::string output_;
  std::shared_ptr<const std::string> copy_;
  std::uint64_t bytes_in_ = 0;
  std::uint64_t bytes_out_ = 0;
  bool has_ended_ = false;
};

}  // namespace sluice::features::compression
