#include "sluice/pipeline/feature.hpp"

#include <algorithm>
#include <map>

#include "sluice/http/host_table.hpp"
#include "sluice/http/url.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::referer {
namespace {

// A block's `valid_referers`.
class ValidReferers {
 public:
  explicit ValidReferers(RouteBuilder& route) {
    for (const Argument& word : route.block().inherited_words("valid_referers")) {
      if (word == "none") {
        allows_none_ = true;
      } else if (word == "blocked") {
        allows_blocked_ = true;
      } else if (word == "server_names") {
        for (const Argument& name : route.block().inherited_words("server_name"))
          add(name, host_patterns_, route.loader());
      } else {
        add(word, patterns_, route.loader());
      }
    }
  }

  bool allows(const Headers& request) const {
    const std::optional<std::string_view> referer = request.find("Referer");
    if (!referer) return allows_none_;
    // A firewall that hides the referrer leaves something too short to be a site's URL.
    constexpr std::size_t shortest_url = std::string_view{"http://a.bc"}.size();
    const std::optional<UrlParts> url = UrlParts::of(*referer);
    if (!url || referer->size() < shortest_url) return allows_blocked_;

    const std::string host = lower_case(url->authority.substr(0, url->authority.find(':')));
    if (host.size() > Prefixes::longest_name + 1) return false;
    const auto matches = [](const std::vector<Regex>& patterns, std::string_view text) {
      return std::ranges::any_of(patterns, [text](const Regex& pattern) { return pattern.matches(text); });
    };
    const std::string* name = names_.find(host);
    return (name && std::ranges::any_of(paths_.at(*name),
                                        [&url](const std::string& path) { return url->rest.starts_with(path); })) ||
           matches(host_patterns_, host) || matches(patterns_, referer->substr(url->scheme.size()));
  }

 private:
  using Prefixes = HostTable<std::string>;

  void add(const Argument& word, std::vector<Regex>& patterns, Loader& loader) {
    if (word.text().starts_with('~')) return patterns.push_back(loader.regex(word.slice(1), true));
    const std::size_t slash = std::min(word.text().find('/'), word.text().size());
    const std::string name = lower_case(word.text().substr(0, slash));
    names_.add(name, name, [](const std::string& /*first*/) {});
    paths_[name].push_back(word.text().substr(slash));
  }

  bool allows_none_ = false;
  bool allows_blocked_ = false;
  Prefixes names_;  // Each value is a key of `paths_`.
  std::map<std::string, std::vector<std::string>> paths_;
  std::vector<Regex> host_patterns_;
  std::vector<Regex> patterns_;
};

class Referer final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.directive({"valid_referers", {"server", "location"}, 1, DirectiveRule::many, true});
    for (const auto* without_effect : {"referer_hash_max_size", "referer_hash_bucket_size"})
      registry.setting(without_effect);
    registry.variable("invalid_referer", {[this](Exchange& exchange) {
                        const Directive* nearest = exchange.block().inherited("valid_referers");
                        return !nearest || lists_.at(nearest->parent).allows(exchange.request.headers) ? "" : "1";
                      }});
  }

  void compile(RouteBuilder& route) override {
    if (route.block().find("valid_referers")) lists_.try_emplace(&route.block(), route);
  }

 private:
  std::map<const Directive*, ValidReferers> lists_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Referer>(); }

}  // namespace sluice::features::referer
