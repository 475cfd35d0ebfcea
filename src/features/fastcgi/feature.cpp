#include "features/fastcgi/codec.hpp"
#include "sluice/upstream/cgi.hpp"
#include "sluice/upstream/pass_handler.hpp"

namespace sluice::features::fastcgi {
namespace {

class FastCgiProtocol final : public upstream::Protocol {
 public:
  struct Settings : upstream::Settings {
    std::shared_ptr<const upstream::CgiParams> params;
    bool keeps_connection = false;
    std::vector<std::string> fatal_messages;  // These are the texts of `fastcgi_catch_stderr`.
  };
  struct Address : upstream::ServerAddress {
    static std::optional<Address> of(std::string_view text) {
      const std::optional<ServerAddress> server = with_schemes(text, "", "");
      return server ? std::optional{Address{*server}} : std::nullopt;
    }
  };

  FastCgiProtocol(const Settings& settings, const Address& /*address*/) : settings_(settings) {}

  upstream::CodecFactory codec() const override { return make_codec; }
  bool can_stream_unknown_length() const override { return true; }

  bool append_head(std::string& out, Exchange& exchange, const upstream::RequestFraming& framing) const override {
    RequestStart start{out, settings_.keeps_connection};
    settings_.params->for_each(
        exchange, framing, settings_.passes_headers,
        [&start](std::string_view name, std::string_view value) { start.add_param(name, value); });
    start.finish();
    return settings_.keeps_connection;
  }

  bool is_fatal(std::string_view diagnostics) const override {
    return std::ranges::any_of(settings_.fatal_messages, [diagnostics](const std::string& message) {
      return diagnostics.find(message) != std::string_view::npos;
    });
  }

 private:
  const Settings& settings_;
};

// How a block divides the URI into a script and the path after it.
struct PathSplit {
  std::pair<std::string_view, std::string_view> of(Exchange& exchange) const {
    const std::string_view uri = exchange.request.uri;
    // The location's own captures must stay as they are.
    const auto captures = exchange.variables.captures;
    if (!pattern || !pattern->match(uri, exchange)) return {uri, ""};
    const auto own = std::exchange(exchange.variables.captures, captures);
    return {own[1], own[2]};
  }

  std::optional<Regex> pattern;
  std::string index;
};

class FastCgi final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.content_directive("fastcgi_pass", 1, 1, {"location", "if", "limit_except"});
    shared_.declare(registry);
    registry.directive({"fastcgi_param", any_http_level, 2, 3, true});
    registry.directive({.name = "fastcgi_catch_stderr", .in = any_http_level, .repeats = true});
    for (const auto* name : {"fastcgi_index", "fastcgi_split_path_info", "fastcgi_keep_conn"}) registry.setting(name);
    registry.variable("fastcgi_script_name", {[this](Exchange& exchange) {
                        const PathSplit& split = split_of(exchange);
                        const std::string_view script = split.of(exchange).first;
                        return script.ends_with('/') ? exchange.arena.join({script, split.index}) : script;
                      }});
    registry.variable("fastcgi_path_info",
                      {[this](Exchange& exchange) { return split_of(exchange).of(exchange).second; }});
  }

  void define(Loader& loader) override {
    for (const Directive* split : loader.everywhere("fastcgi_split_path_info")) {
      if (loader.regex((*split)[0], false).group_count() != 2) (*split)[0].fail_expecting("a pattern with two groups");
    }
  }

  void compile(RouteBuilder& route) override {
    const Directive& block = route.block();
    if (const Argument* pattern = block.inherited_value("fastcgi_split_path_info"))
      splits_[&block].pattern = route.loader().regex(*pattern, false);
    if (const Argument* index = block.inherited_value("fastcgi_index")) splits_[&block].index = index->text();

    const Directive* directive = route.own("fastcgi_pass");
    if (!shared_.is_worth_reading(route)) return;
    FastCgiProtocol::Settings settings{shared_.read(route), upstream::CgiParams::of(route, params_),
                                       route.flag("fastcgi_keep_conn", false)};
    if (const Directive* first = block.inherited("fastcgi_catch_stderr")) {
      for (const Directive* one : first->parent->all(first->name)) settings.fatal_messages.push_back((*one)[0].text());
    }
    if (directive) upstream::set_pass<FastCgiProtocol>(*directive, std::move(settings), route);
  }

 private:
  const PathSplit& split_of(const Exchange& exchange) const {
    static const PathSplit none;
    const auto found = splits_.find(&exchange.block());
    return found == splits_.end() ? none : found->second;
  }

  upstream::SettingsReader shared_{"fastcgi_", upstream::Family::cgi};
  InheritedList<upstream::CgiParams> params_{"fastcgi_param"};
  std::map<const Directive*, PathSplit> splits_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<FastCgi>(); }

}  // namespace sluice::features::fastcgi
