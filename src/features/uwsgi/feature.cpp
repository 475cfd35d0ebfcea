#include <boost/endian/arithmetic.hpp>

#include "sluice/upstream/cgi.hpp"
#include "sluice/upstream/pass_handler.hpp"

namespace sluice::features::uwsgi {
namespace {

constexpr std::size_t largest_packet = 65'535;

void append_size(std::string& out, std::size_t size) {
  const boost::endian::little_uint16_t encoded = static_cast<std::uint16_t>(size);
  out.append(reinterpret_cast<const char*>(encoded.data()), sizeof encoded);
}

// A uwsgi connection carries one request, whose body follows its packet of variables as it is.
class UwsgiCodec final : public upstream::Codec {
 public:
  void begin_request(const upstream::RequestFraming& /*framing*/, bool is_head) override { is_head_ = is_head; }
  std::string_view encode_body(std::string& /*out*/, std::string_view piece, bool /*last*/) override { return piece; }
  Parsed decode_head(std::string_view input, std::size_t largest_head, Arena& arena, Response& head) override {
    return parser_.parse_head(input, is_head_, largest_head, arena, head);
  }
  Parsed decode_body(std::span<char> input) override { return parser_.body_parser().parse_body(input); }
  bool body_ends_at_close() const override { return parser_.body_parser().body_ends_at_close(); }
  bool close_may_hide_failure() const override { return true; }
  bool keeps_alive() const override { return false; }

 private:
  upstream::CgiReplyParser parser_;
  bool is_head_ = false;
};

std::unique_ptr<upstream::Codec> make_codec() { return std::make_unique<UwsgiCodec>(); }

class UwsgiProtocol final : public upstream::Protocol {
 public:
  struct Settings : upstream::Settings {
    std::shared_ptr<const upstream::CgiParams> params;
    char modifier1 = 0;
    char modifier2 = 0;
    std::string suffix;  // This is the text of `uwsgi_string`.
  };
  struct Address : upstream::ServerAddress {
    static std::optional<Address> of(std::string_view text) {
      const std::optional<ServerAddress> server = with_schemes(text, "uwsgi://", "suwsgi://");
      return server ? std::optional{Address{*server}} : std::nullopt;
    }
  };

  UwsgiProtocol(const Settings& settings, const Address& /*address*/) : settings_(settings) {}

  upstream::CodecFactory codec() const override { return make_codec; }
  bool can_stream_unknown_length() const override { return false; }

  bool append_head(std::string& out, Exchange& exchange, const upstream::RequestFraming& framing) const override {
    std::string packet;
    settings_.params->for_each(exchange, framing, settings_.passes_headers,
                               [&packet](std::string_view name, std::string_view value) {
                                 append_size(packet, name.size());
                                 packet += name;
                                 append_size(packet, value.size());
                                 packet += value;
                               });
    packet += settings_.suffix;
    if (packet.size() > largest_packet) throw std::runtime_error{"the uwsgi parameters are larger than 64 KiB"};
    out += settings_.modifier1;
    append_size(out, packet.size());
    out.append(1, settings_.modifier2).append(packet);
    return false;
  }

 private:
  const Settings& settings_;
};

class Uwsgi final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.content_directive("uwsgi_pass", 1, 1, {"location", "if", "limit_except"});
    shared_.declare(registry);
    upstream::UpstreamTls::declare(registry, "uwsgi_");
    registry.directive({"uwsgi_param", any_http_level, 2, 3, true});
    for (const auto* name : {"uwsgi_modifier1", "uwsgi_modifier2", "uwsgi_string"}) registry.setting(name);
  }

  void compile(RouteBuilder& route) override {
    if (!shared_.is_worth_reading(route)) return;
    const Directive& block = route.block();
    const auto modifier = [&block](std::string_view name) {
      const Argument* number = block.inherited_value(name);
      return static_cast<char>(number ? number->integer(0, 255) : 0);
    };
    UwsgiProtocol::Settings settings{shared_.read(route), upstream::CgiParams::of(route, params_),
                                     modifier("uwsgi_modifier1"), modifier("uwsgi_modifier2")};
    if (const Argument* suffix = block.inherited_value("uwsgi_string")) settings.suffix = suffix->text();
    if (const Directive* directive = route.own("uwsgi_pass"))
      upstream::set_pass<UwsgiProtocol>(*directive, std::move(settings), route, "uwsgi_");
  }

 private:
  upstream::SettingsReader shared_{"uwsgi_", upstream::Family::cgi};
  InheritedList<upstream::CgiParams> params_{"uwsgi_param"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Uwsgi>(); }

}  // namespace sluice::features::uwsgi
