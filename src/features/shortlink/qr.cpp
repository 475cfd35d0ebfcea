#include "features/shortlink/qr.hpp"

#include <png.h>
#include <qrencode.h>

#include <fmt/core.h>

#include "sluice/pipeline/fields.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr int quiet_modules = 4;

class Symbol {
 public:
  explicit Symbol(const std::string& text)
      : code_(QRcode_encodeString8bit(text.c_str(), 0, QR_ECLEVEL_M), QRcode_free) {
    if (!code_) throw BadInput{"the short URL is too long for a QR code"};
  }

  // The width is in modules, and includes the quiet zone.
  int width() const { return code_->width + 2 * quiet_modules; }
  bool is_dark(int x, int y) const {
    x -= quiet_modules;
    y -= quiet_modules;
    return x >= 0 && y >= 0 && x < code_->width && y < code_->width && (code_->data[y * code_->width + x] & 1) != 0;
  }

 private:
  std::unique_ptr<QRcode, void (*)(QRcode*)> code_;
};

std::string as_svg(const Symbol& symbol, int size) {
  std::string path;
  for (int y = 0; y < symbol.width(); ++y) {
    for (int x = 0; x < symbol.width(); ++x) {
      if (symbol.is_dark(x, y)) path += fmt::format("M{} {}h1v1h-1z", x, y);
    }
  }
  return fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{0}" viewBox="0 0 {1} {1}" )"
                     R"(shape-rendering="crispEdges">)"
                     R"(<rect width="{1}" height="{1}" fill="#fff"/><path d="{2}"/></svg>)",
                     size, symbol.width(), path);
}

// Every module is a whole number of pixels, and what is left over widens the quiet zone.
std::string as_png(const Symbol& symbol, int size) {
  const int scale = size / symbol.width();
  if (scale == 0) throw BadInput{fmt::format("size must be at least {} for this link", symbol.width())};
  const int margin = (size - scale * symbol.width()) / 2;
  std::vector<png_byte> pixels(static_cast<std::size_t>(size) * size, 1);
  for (int y = 0; y < scale * symbol.width(); ++y) {
    for (int x = 0; x < symbol.width(); ++x) {
      if (symbol.is_dark(x, y / scale))
        std::fill_n(pixels.begin() + (margin + y) * size + margin + x * scale, scale, 0);
    }
  }
  const png_byte shades[] = {0, 255};
  png_image image{
      .version = PNG_IMAGE_VERSION, .format = PNG_FORMAT_GRAY | PNG_FORMAT_FLAG_COLORMAP, .colormap_entries = 2};
  image.width = image.height = size;
  png_alloc_size_t length = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(length, '\0');
  if (png_image_write_to_memory(&image, file.data(), &length, 0, pixels.data(), 0, shades) == 0)
    throw std::runtime_error{image.message};
  file.resize(length);
  return file;
}

}  // namespace

Task<Verdict> handle_qr(std::string code, const LinkLocation& location, Exchange& exchange) {
  const std::string format = lower_case(exchange.query("format").value_or(""));
  if (!format.empty() && format != "png" && format != "svg") throw BadInput{"format must be png or svg"};
  const auto size = static_cast<int>(query_integer(exchange, "size", 32, 2048, 300));
  const LinkLookup found = co_await location.service(exchange).store.fetch(code);
  if (!found.link) co_return exchange.fail(found.available ? link_not_found : errors::redis_unavailable);
  const Symbol symbol{location.short_url(code, exchange)};
  if (format == "svg") co_return exchange.respond(200, exchange.arena.keep(as_svg(symbol, size)), "image/svg+xml");
  co_return exchange.respond(200, exchange.arena.keep(as_png(symbol, size)), "image/png");
}

}  // namespace sluice::features::shortlink
