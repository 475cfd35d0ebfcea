#include <isa-l/igzip_lib.h>
#include <libdeflate.h>
#include <zlib.h>

#include <array>
#include <stdexcept>

#include "features/compression/encoder.hpp"

// Level 1 uses ISA-L, which is several times faster than zlib and makes smaller output. ISA-L has no high levels, so
// those use libdeflate for a whole body, and zlib for a stream, which libdeflate cannot do.
namespace sluice::features::compression {
namespace {

unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<unsigned char*>(const_cast<char*>(text.data()));
}

class IsalEncoder final : public Encoder {
 public:
  IsalEncoder() {
    isal_deflate_init(&stream_);
    stream_.level = 1;
    stream_.level_buf = level_buffer_.data();
    stream_.level_buf_size = level_buffer_.size();
    stream_.gzip_flag = IGZIP_GZIP;
  }

  void encode(std::string_view input, Step step, std::string& out) override {
    stream_.next_in = bytes_of(input);
    stream_.avail_in = input.size();
    stream_.flush = step == Step::flush ? SYNC_FLUSH : NO_FLUSH;
    stream_.end_of_stream = step == Step::finish ? 1 : 0;
    const auto write = [this](unsigned char* space, std::size_t room) {
      stream_.next_out = space;
      stream_.avail_out = room;
      if (isal_deflate(&stream_) != COMP_OK) throw std::runtime_error{"gzip failed"};
      return stream_.avail_out;
    };
    const auto is_done = [this, step] {
      const isal_zstate_state state = stream_.internal_state.state;
      if (step == Step::finish) return state == ZSTATE_END;
      return stream_.avail_in == 0 && (step == Step::more || state == ZSTATE_NEW_HDR);
    };
    while (append_output(out, output_step, write) == 0 || !is_done()) {
      if (stream_.internal_state.state == ZSTATE_END) break;
    }
  }

 private:
  isal_zstream stream_;
  std::array<unsigned char, ISAL_DEF_LVL1_SMALL> level_buffer_;
};

class ZlibEncoder final : public Encoder {
 public:
  explicit ZlibEncoder(int level) {
    constexpr int window_with_gzip_header = 15 + 16;
    if (deflateInit2(&stream_, level, Z_DEFLATED, window_with_gzip_header, 8, Z_DEFAULT_STRATEGY) != Z_OK)
      throw std::bad_alloc{};
  }
  ZlibEncoder(const ZlibEncoder&) = delete;
  ~ZlibEncoder() override { deflateEnd(&stream_); }

  void encode(std::string_view input, Step step, std::string& out) override {
    stream_.next_in = bytes_of(input);
    stream_.avail_in = input.size();
    const int flush = step == Step::finish ? Z_FINISH : step == Step::flush ? Z_SYNC_FLUSH : Z_NO_FLUSH;
    const auto write = [this, flush](unsigned char* space, std::size_t room) {
      stream_.next_out = space;
      stream_.avail_out = room;
      if (deflate(&stream_, flush) == Z_STREAM_ERROR) throw std::runtime_error{"gzip failed"};
      return stream_.avail_out;
    };
    while (append_output(out, output_step, write) == 0) {
    }
  }

 private:
  z_stream stream_{};
};

std::string compress_with_isal(std::string_view input) {
  struct State {
    isal_zstream stream;
    std::array<unsigned char, ISAL_DEF_LVL1_DEFAULT> level_buffer;
  };
  thread_local const auto state = std::make_unique<State>();
  isal_zstream& stream = state->stream;
  isal_deflate_stateless_init(&stream);
  stream.level = 1;
  stream.level_buf = state->level_buffer.data();
  stream.level_buf_size = state->level_buffer.size();
  stream.gzip_flag = IGZIP_GZIP;
  stream.end_of_stream = 1;
  stream.next_in = bytes_of(input);
  stream.avail_in = input.size();
  std::string out;
  // Input that does not compress is stored, at five bytes for each block and 18 for the gzip frame.
  append_output(out, input.size() + input.size() / 1000 + 512, [&stream](unsigned char* space, std::size_t room) {
    stream.next_out = space;
    stream.avail_out = room;
    if (isal_deflate_stateless(&stream) != COMP_OK) throw std::runtime_error{"gzip failed"};
    return stream.avail_out;
  });
  return out;
}

std::string compress(std::string_view input, const EncoderSettings& settings) {
  if (settings.level == 1) return compress_with_isal(input);
  thread_local std::array<std::shared_ptr<libdeflate_compressor>, 10> by_level;
  std::shared_ptr<libdeflate_compressor>& compressor = by_level.at(settings.level);
  if (!compressor) compressor = {libdeflate_alloc_compressor(settings.level), libdeflate_free_compressor};
  if (!compressor) throw std::bad_alloc{};
  std::string out(libdeflate_gzip_compress_bound(compressor.get(), input.size()), '\0');
  out.resize(libdeflate_gzip_compress(compressor.get(), input.data(), input.size(), out.data(), out.size()));
  return out;
}

std::unique_ptr<Encoder> make_encoder(const EncoderSettings& settings) {
  if (settings.level == 1) return std::make_unique<IsalEncoder>();
  return std::make_unique<ZlibEncoder>(settings.level);
}

}  // namespace

const Coding gzip_coding{"gzip", compress, make_encoder};

}  // namespace sluice::features::compression
