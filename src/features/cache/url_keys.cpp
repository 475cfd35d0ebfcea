#include "features/cache/url_keys.hpp"

#include <algorithm>

#include "sluice/http/url.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::cache {
namespace {

// The routed request is on the operator's connection, so what the URL says of its own connection is filled in here.
std::string render(const Template& key, const UrlParts& url, Exchange& routed) {
  std::string text;
  for (const Template::Part& part : key.parts()) {
    if (!part.variable) {
      text += part.literal;
    } else if (part.variable->name == "scheme") {
      text += url.secure ? "https" : "http";
    } else {
      text += part.variable->name == "http_host" ? url.authority : part.variable->read(routed).value_or("");
    }
  }
  return text;
}

}  // namespace

void UrlKeys::add(const Template& key, const RouteBuilder& route) {
  routers_.emplace(route.block().enclosing("server"), route.router());
  keys_.emplace(&route.block(), key);
}

Task<std::vector<std::string>> UrlKeys::find(std::string url, const Exchange& asker) const {
  const std::optional<UrlParts> parts = UrlParts::of(std::string_view{url}.substr(0, url.find('#')));
  if (!parts || parts->authority.empty()) throw BadInput{"url must start with http:// or https://"};
  const std::size_t port = parts->authority.ends_with(']') ? std::string_view::npos : parts->authority.rfind(':');
  const std::string host = lower_case(parts->authority.substr(0, port));
  const std::string target = (parts->rest.starts_with('/') ? "" : "/") + std::string{parts->rest};

  std::vector<std::string> found;
  bool reads_a_script = false;
  const auto collect = [&](Exchange& routed) {
    const auto key = keys_.find(&routed.block());
    if (key == keys_.end()) return false;
    reads_a_script |= (key->second.sources() & source::script) != 0;
    if (reads_a_script) return false;
    std::string text = render(key->second, *parts, routed);
    if (!text.empty() && std::ranges::count(found, text) == 0) found.push_back(std::move(text));
    return true;
  };
  for (const auto& server : routers_) {
    const Task<bool> routing = server.second.reaches(host, target, asker, collect);
    co_await routing;
  }
  if (reads_a_script) throw BadInput{"a script makes this URL's cache key, so purge it by its key", "key_from_script"};
  co_return found;
}

}  // namespace sluice::features::cache
