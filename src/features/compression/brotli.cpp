#include <brotli/encode.h>

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "features/compression/encoder.hpp"

namespace sluice::features::compression {
namespace {

class BrotliEncoder final : public Encoder {
 public:
  explicit BrotliEncoder(const EncoderSettings& settings) {
    if (!state_) throw std::bad_alloc{};
    BrotliEncoderSetParameter(state_.get(), BROTLI_PARAM_QUALITY, settings.level);
    BrotliEncoderSetParameter(state_.get(), BROTLI_PARAM_LGWIN, settings.window_bits);
  }

  void encode(std::string_view input, Step step, std::string& out) override {
    const BrotliEncoderOperation operation = step == Step::finish  ? BROTLI_OPERATION_FINISH
                                             : step == Step::flush ? BROTLI_OPERATION_FLUSH
                                                                   : BROTLI_OPERATION_PROCESS;
    const auto* next = reinterpret_cast<const unsigned char*>(input.data());
    std::size_t left = input.size();
    const auto write = [&](unsigned char* space, std::size_t room) {
      if (!BrotliEncoderCompressStream(state_.get(), operation, &left, &next, &room, &space, nullptr))
        throw std::runtime_error{"brotli failed"};
      return room;
    };
    do {
      append_output(out, output_step, write);
    } while (left > 0 || BrotliEncoderHasMoreOutput(state_.get()));
  }

 private:
  std::unique_ptr<BrotliEncoderState, void (*)(BrotliEncoderState*)> state_{
      BrotliEncoderCreateInstance(nullptr, nullptr, nullptr), BrotliEncoderDestroyInstance};
};

std::string compress(std::string_view input, const EncoderSettings& settings) {
  // A window that is larger than the input only costs memory and time.
  const int enough = std::max(static_cast<int>(std::bit_width(input.size())), BROTLI_MIN_WINDOW_BITS);
  std::string out;
  BrotliEncoder{{settings.level, std::min(settings.window_bits, enough)}}.encode(input, Encoder::Step::finish, out);
  return out;
}

std::unique_ptr<Encoder> make_encoder(const EncoderSettings& settings) {
  return std::make_unique<BrotliEncoder>(settings);
}

}  // namespace

const Coding brotli_coding{"br", compress, make_encoder};

}  // namespace sluice::features::compression
