#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace sluice::features::compression {

// Compresses one stream of unknown length.
class Encoder {
 public:
  enum class Step { more, flush, finish };

  virtual ~Encoder() = default;
  // Appends to `out`. After a flush, a client can decode all the input so far.
  virtual void encode(std::string_view input, Step step, std::string& out) = 0;
};

struct EncoderSettings {
  int level = 1;
  int window_bits = 0;  // Only brotli has this setting.
};

// One value of Content-Encoding. The functions throw std::runtime_error if their library fails.
struct Coding {
  std::string_view name;
  // Compresses a whole body at once, which is faster than a stream.
  std::string (*compress)(std::string_view input, const EncoderSettings& settings);
  std::unique_ptr<Encoder> (*make_encoder)(const EncoderSettings& settings);
};

extern const Coding gzip_coding;
extern const Coding brotli_coding;
extern const Coding zstd_coding;

// Lets a library write into new space at the end of `out`. `write` takes that space and returns how much it left
// unused.
template <class Write>
std::size_t append_output(std::string& out, std::size_t room, Write write) {
  const std::size_t start = out.size();
  out.resize(start + room);
  const std::size_t unused = write(reinterpret_cast<unsigned char*>(out.data() + start), room);
  out.erase(start + room - unused);
  return unused;
}

// How much space a stream's encoder is offered at a time.
inline constexpr std::size_t output_step = 16 * 1024;

}  // namespace sluice::features::compression
