#include "pipeline/virtual_hosts.hpp"

#include <algorithm>

namespace sluice {
namespace {

constexpr auto npos = std::string_view::npos;

const VirtualServer* lookup(const StringMap<const VirtualServer*>& servers, std::string_view name) {
  const auto place = servers.find(name);
  return place == servers.end() ? nullptr : place->second;
}

}  // namespace

void VirtualHosts::add(const VirtualServer& server, const Directive& block, const Directive* default_mark,
                       Loader& loader) {
  if (default_mark && std::exchange(default_is_marked_, true)) {
    default_mark->fail("a duplicate default server for " + (*default_mark)[0].shown());
  }
  if (default_mark || !default_) default_ = &server;
  servers_.push_back(&server);
  if (!block.find("server_name")) exact_.emplace("", &server);
  for (const Directive* directive : block.all("server_name")) {
    for (const Argument& name : directive->args) add_name(name, server, loader);
  }
}

void VirtualHosts::add_name(const Argument& name, const VirtualServer& server, Loader& loader) {
  if (name.text().starts_with('~')) {
    regexes_.emplace_back(loader.regex(name.slice(1), true), &server);
    return;
  }
  const std::string text = lower_case(name.text());
  const bool any_start = text.starts_with("*.");
  const bool any_end = text.ends_with(".*");
  if (std::ranges::count(text, '*') != (any_start || any_end ? 1 : 0)) {
    name.fail_expecting(R"(a name, "*.example.com", "mail.*" or "~REGEX")");
  }
  const auto claim = [&](StringMap<const VirtualServer*>& table, const std::string& key) {
    if (table.emplace(key, &server).first->second == &server) return;
    loader.warn(name.directive(), "conflicting server name \"" + name.shown() + "\" is ignored");
  };
  if (any_start) return claim(suffixes_, text.substr(1));
  if (any_end) return claim(prefixes_, text.substr(0, text.size() - 1));
  if (text.starts_with('.')) claim(suffixes_, text);
  claim(exact_, text.substr(text.starts_with('.') ? 1 : 0));
}

const VirtualServer& VirtualHosts::find(std::string_view host, Exchange* exchange) const {
  if (servers_.size() == 1 && regexes_.empty()) return *default_;
  if (const VirtualServer* server = lookup(exact_, host)) return *server;
  constexpr std::size_t longest_name = 255;
  if (host.empty() || host.size() > longest_name) return *default_;
  for (std::size_t dot = host.find('.'); dot != npos; dot = host.find('.', dot + 1)) {
    if (const VirtualServer* server = lookup(suffixes_, host.substr(dot))) return *server;
  }
  for (std::size_t dot = host.rfind('.'); dot != npos && dot > 0; dot = host.rfind('.', dot - 1)) {
    if (const VirtualServer* server = lookup(prefixes_, host.substr(0, dot + 1))) return *server;
  }
  for (const auto& [regex, server] : regexes_) {
    if (exchange ? regex.match(host, *exchange) : regex.matches(host)) return *server;
  }
  return *default_;
}

const ServerTls& VirtualHosts::tls_for(std::string_view name) const {
  try {
    const ServerTls& named = name.empty() ? default_->tls : find(name, nullptr).tls;
    if (named.context) return named;
  } catch (const std::runtime_error&) {
    // A pattern that backtracks beyond its budget names no server.
  }
  return default_->tls;
}

}  // namespace sluice
