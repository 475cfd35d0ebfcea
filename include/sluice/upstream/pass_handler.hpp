#pragma once

#include <fmt/core.h>

#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/partial_reply.hpp"
#include "sluice/upstream/upstreams.hpp"

// The content handler of `proxy_pass` and of every directive like it. `P` is a Protocol that has these:
//
//   P::Settings   It derives from upstream::Settings.
//   P::Address    It derives from Destination. `of(text)` parses the directive's argument, or gives nothing, and
//                 `expected` says what that takes. `bind(argument, route)` completes an address that has no variables.
//   P{settings, address}
namespace sluice::upstream {

template <class P>
class FixedPass final : public Handler {
 public:
  FixedPass(typename P::Settings settings, const typename P::Address& address, std::shared_ptr<const Target> target)
      : settings_(std::move(settings)), address_(address), target_(std::move(target)) {}

  Step run(Exchange& exchange) const override { return target_->forward(exchange, address_, protocol_, settings_); }

 private:
  typename P::Settings settings_;
  typename P::Address address_;
  P protocol_{settings_, address_};
  std::shared_ptr<const Target> target_;
};

template <class P>
class VariablePass final : public Handler {
 public:
  VariablePass(typename P::Settings settings, std::string_view name, Template text,
               std::shared_ptr<const Target> target)
      : settings_(std::move(settings)), name_(name), text_(std::move(text)), target_(std::move(target)) {}

  Step run(Exchange& exchange) const override { return forward(exchange); }

 private:
  Task<Verdict> forward(Exchange& exchange) const {
    const std::optional<typename P::Address> address = P::Address::of(text_.render(exchange));
    if (!address) {
      exchange.log(Level::error, fmt::format(R"(the variables of "{}" do not make {})", name_, P::Address::expected));
      co_return exchange.fail(errors::internal);
    }
    const P protocol{settings_, *address};
    co_return co_await target_->forward(exchange, *address, protocol, settings_);
  }

  typename P::Settings settings_;
  std::string_view name_;
  Template text_;
  std::shared_ptr<const Target> target_;
};

// Makes the directive the route's content. `tls_prefix` starts the names of its TLS directives, if it has any.
template <class P>
void set_pass(const Directive& directive, typename P::Settings settings, RouteBuilder& route,
              std::string_view tls_prefix = {}) {
  Loader& loader = route.loader();
  const Argument& written = directive[0];
  Template text = loader.compile(written);
  std::optional<typename P::Address> address = P::Address::of(written.text());
  // A variable may supply the whole address, or the end of its scheme, as in "http:/$uri".
  if (!address && (text.constant() || (!text.parts()[0].variable && !P::Address::of(text.parts()[0].literal + "/a"))))
    written.fail_expecting(P::Address::expected);
  const bool may_be_secure = !address || address->secure || (!text.constant() && text.parts()[0].variable);
  if (may_be_secure && !tls_prefix.empty()) {
    settings.tls = UpstreamTls::read(route.block(), tls_prefix, loader);
    route.inherited(directive_name(tls_prefix, "ssl_name"));
  }
  if (settings.forces_ranges) route.add_filter(FilterStage::range, make_range_filter());
  route.redirect_to_trailing_slash();
  if (!text.constant()) {
    auto target = upstreams(loader).variable_target(directive, route);
    return route.set_content(
        std::make_shared<VariablePass<P>>(std::move(settings), directive.name, std::move(text), std::move(target)),
        directive);
  }
  address->bind(written, route);
  const Argument authority =
      written.slice(address->authority.data() - written.text().data(), address->authority.size());
  auto target = upstreams(loader).fixed_target(authority, address->secure, route);
  route.set_content(std::make_shared<FixedPass<P>>(std::move(settings), *address, std::move(target)), directive);
}

// An address that is only a server, perhaps after a scheme, as in "grpcs://api:50051" or "unix:/run/app.sock".
struct ServerAddress : Destination {
  static constexpr std::string_view expected = "an address such as 127.0.0.1:9000, unix:PATH or an upstream's name";

  static std::optional<ServerAddress> with_schemes(std::string_view text, std::string_view plain,
                                                   std::string_view secure) {
    const bool is_secure = !secure.empty() && starts_with_ignoring_case(text, secure);
    if (is_secure || starts_with_ignoring_case(text, plain))
      text.remove_prefix(is_secure ? secure.size() : plain.size());
    if (text.empty() || (!text.starts_with("unix:") && text.find('/') != std::string_view::npos)) return std::nullopt;
    return ServerAddress{{text, is_secure}};
  }
  void bind(const Argument& /*written*/, RouteBuilder& /*route*/) const {}
};

}  // namespace sluice::upstream
