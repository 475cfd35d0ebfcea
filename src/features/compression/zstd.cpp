#include <zstd.h>

#include <stdexcept>

#include "features/compression/encoder.hpp"

namespace sluice::features::compression {
namespace {

// RFC 9659 limits the window to 8 MB, which the levels above this one would exceed.
constexpr int highest_level_with_small_window = 19;
constexpr int largest_window_bits = 23;

class ZstdEncoder final : public Encoder {
 public:
  // Starts a new frame.
  void restart(int level) {
    if (!context_) throw std::bad_alloc{};
    ZSTD_CCtx_reset(context_.get(), ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, level);
    if (level > highest_level_with_small_window)
      ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_windowLog, largest_window_bits);
  }

  void encode(std::string_view input, Step step, std::string& out) override {
    const ZSTD_EndDirective directive = step == Step::finish  ? ZSTD_e_end
                                        : step == Step::flush ? ZSTD_e_flush
                                                              : ZSTD_e_continue;
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    std::size_t unflushed = 0;
    const auto write = [&](unsigned char* space, std::size_t room) {
      ZSTD_outBuffer buffer{space, room, 0};
      unflushed = ZSTD_compressStream2(context_.get(), &buffer, &in, directive);
      if (ZSTD_isError(unflushed) != 0) throw std::runtime_error{ZSTD_getErrorName(unflushed)};
      return room - buffer.pos;
    };
    do {
      append_output(out, output_step, write);
    } while (in.pos < in.size || (step != Step::more && unflushed > 0));
  }

 private:
  std::unique_ptr<ZSTD_CCtx, std::size_t (*)(ZSTD_CCtx*)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
};

std::string compress(std::string_view input, const EncoderSettings& settings) {
  thread_local ZstdEncoder encoder;
  encoder.restart(settings.level);
  std::string out;
  encoder.encode(input, Encoder::Step::finish, out);
  return out;
}

std::unique_ptr<Encoder> make_encoder(const EncoderSettings& settings) {
  auto encoder = std::make_unique<ZstdEncoder>();
  encoder->restart(settings.level);
  return encoder;
}

}  // namespace

const Coding zstd_coding{"zstd", compress, make_encoder};

}  // namespace sluice::features::compression
