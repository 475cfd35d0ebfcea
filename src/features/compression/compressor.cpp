#include "features/compression/compressor.hpp"

#include <fmt/core.h>

namespace sluice::features::compression {
namespace {

// A body up to this size is gathered while its pieces come at once, to be compressed whole and sent with its length.
constexpr std::uint64_t largest_gathered_body = 256 * 1024;

}  // namespace

Task<bool> Compressor::write(Piece piece) {
  bytes_in_ += piece.data.size();
  has_ended_ = piece.last;
  const bool is_gathering = !encoder_ && length_ && *length_ <= largest_gathered_body && !piece.flush;
  if (!gathered_.empty() || (is_gathering && !piece.last)) piece.data = gathered_ += piece.data;
  if (is_gathering && !piece.last) co_return true;

  if (!encoder_ && piece.last) {
    piece.data = compress_whole(piece.data);
  } else {
    output_.clear();
    has_unflushed_input_ |= !piece.data.empty();
    // Many servers send the head alone, and the whole body may still follow in one piece.
    if (!encoder_ && has_unflushed_input_) encoder_ = coding().make_encoder(settings_.encoder);
    const Encoder::Step step = piece.last    ? Encoder::Step::finish
                               : piece.flush ? Encoder::Step::flush
                                             : Encoder::Step::more;
    if (has_unflushed_input_ || piece.last) encoder_->encode(piece.data, step, output_);
    if (piece.flush) has_unflushed_input_ = false;
    if (piece.last) encoder_.reset();
    piece.data = output_;
  }
  std::string{}.swap(gathered_);
  bytes_out_ += piece.data.size();
  co_return co_await next().write(piece);
}

std::string_view Compressor::compress_whole(std::string_view body) {
  // An earlier filter that changed the text would have passed its own buffer.
  const CachedBody* cached = response_.cached_body;
  const bool is_cached_body = cached && body.data() == cached->text.data() && body.size() == cached->text.size();
  if (!is_cached_body) return output_ = coding().compress(body, settings_.encoder);
  const std::string key =
      fmt::format("{} {} {} {}", coding().name, settings_.encoder.level, settings_.encoder.window_bits, cached->digest);
  if (const std::shared_ptr<const std::string>* known = copies_.find(key)) return *(copy_ = *known);
  std::string compressed = coding().compress(body, settings_.encoder);
  compressed.shrink_to_fit();
  copy_ = std::make_shared<const std::string>(std::move(compressed));
  copies_.store(key, copy_, copy_->size());
  return *copy_;
}

std::optional<double> Compressor::ratio() const {
  if (!has_ended_ || bytes_out_ == 0) return std::nullopt;
  return static_cast<double>(bytes_in_) / static_cast<double>(bytes_out_);
}

}  // namespace sluice::features::compression
