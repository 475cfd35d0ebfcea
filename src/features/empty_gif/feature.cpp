#include "sluice/pipeline/feature.hpp"

#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::empty_gif {
namespace {

using namespace std::string_view_literals;

// The parts are the header, a screen of one pixel with two colours, transparency for the first, and the image.
constexpr std::string_view gif =
    "GIF89a"
    "\1\0\1\0\x80\0\0"
    "\0\0\0\xff\xff\xff"
    "\x21\xf9\4\1\0\0\0\0"
    "\x2c\0\0\0\0\1\0\1\0\0\2\2\x44\1\0\x3b"sv;

class Pixel final : public Handler {
 public:
  Step run(Exchange& exchange) const override {
    return exchange.request.is_get_or_head() ? exchange.respond(200, gif, "image/gif")
                                             : exchange.refuse_method("GET, HEAD");
  }
};

class EmptyGif final : public Feature {
 public:
  void declare(Registry& registry) override { registry.content_directive("empty_gif", 0, 0); }

  void compile(RouteBuilder& route) override {
    if (const Directive* directive = route.own("empty_gif")) route.set_content(std::make_shared<Pixel>(), *directive);
  }
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<EmptyGif>(); }

}  // namespace sluice::features::empty_gif
