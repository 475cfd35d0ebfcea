#include "sluice/pipeline/feature.hpp"

#include <algorithm>
#include <map>

#include "sluice/base/crypto.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::secure_link {
namespace {

// `secure_link` and `secure_link_md5`. The link's text is "DIGEST" or "DIGEST,EXPIRY".
struct SignedLink {
  // The result is "1" for a good link, "0" for one that has expired, and absent for any other.
  Value check(Exchange& exchange) const {
    std::string_view expiry = link.render(exchange);
    const bool has_expiry = expiry.find(',') != std::string_view::npos;
    std::string_view given = take_until(expiry, ',');
    const std::int64_t expires_at = parse_integer(expiry).value_or(0);
    if (has_expiry && expires_at <= 0) return std::nullopt;

    std::string expected = to_base64(md5(signed_text.render(exchange)));
    std::ranges::replace(expected, '+', '-');
    std::ranges::replace(expected, '/', '_');
    const auto unpadded = [](std::string_view text) { return text.substr(0, text.find_last_not_of('=') + 1); };
    if (!secrets_equal(unpadded(given), unpadded(expected))) return std::nullopt;
    return has_expiry && expires_at < unix_time() ? "0" : "1";
  }

  Value expiry(Exchange& exchange) const {
    const std::string_view text = link.render(exchange);
    const std::size_t comma = text.find(',');
    return comma == std::string_view::npos ? std::nullopt : Value{text.substr(comma + 1)};
  }

  Template link;
  Template signed_text;
};

// `secure_link_secret`. The path is "/PREFIX/DIGEST/LINK", and the result is LINK if the digest is right.
Value link_in_path(std::string_view path, const std::string& secret) {
  take_until(path, '/');
  take_until(path, '/');
  const std::string digest = lower_case(take_until(path, '/'));
  return !path.empty() && secrets_equal(digest, to_hex(md5(std::string{path} + secret))) ? Value{path} : std::nullopt;
}

class SecureLink final : public Feature {
 public:
  void declare(Registry& registry) override {
    for (const auto* name : {"secure_link", "secure_link_md5", "secure_link_secret"}) registry.setting(name);
    registry.variable("secure_link", {[this](Exchange& exchange) -> Value {
                        if (const SignedLink* link = link_of(exchange)) return link->check(exchange);
                        const Argument* secret = exchange.block().inherited_value("secure_link_secret");
                        return secret ? link_in_path(exchange.request.uri, secret->text()) : std::nullopt;
                      }});
    registry.variable("secure_link_expires", {[this](Exchange& exchange) -> Value {
                        const SignedLink* link = link_of(exchange);
                        return link ? link->expiry(exchange) : std::nullopt;
                      }});
  }

  void compile(RouteBuilder& route) override {
    const Directive* link = route.inherited("secure_link");
    const Directive* text = route.inherited("secure_link_md5");
    const Directive* secret = route.inherited("secure_link_secret");
    if (!link || !text) return;
    if (secret && secret->parent == link->parent)
      secret->fail(R"("secure_link_secret" cannot stand beside "secure_link")");
    if (secret && secret->parent->inherited("secure_link") == link) return;
    const SignedLink& added =
        links_[&route.block()] = {route.loader().compile((*link)[0]), route.loader().compile((*text)[0])};
    // The checks run in the rewrite phase, so they must not depend on what comes later.
    for (const Template* part : {&added.link, &added.signed_text})
      route.loader().require_values(*part, source::late, *link);
    const auto is_own = [](const Template::Part& part) {
      return part.variable && part.variable->name == "secure_link";
    };
    const auto is_expiry = [](const Template::Part& part) {
      return part.variable && part.variable->name.starts_with("secure_link");
    };
    if (std::ranges::any_of(added.link.parts(), is_expiry) || std::ranges::any_of(added.signed_text.parts(), is_own))
      link->fail(R"("secure_link" cannot be made from itself)");
  }

 private:
  const SignedLink* link_of(const Exchange& exchange) const {
    const auto found = links_.find(&exchange.block());
    return found == links_.end() ? nullptr : &found->second;
  }

  std::map<const Directive*, SignedLink> links_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<SecureLink>(); }

}  // namespace sluice::features::secure_link
