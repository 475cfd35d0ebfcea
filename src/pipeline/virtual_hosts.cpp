#include "pipeline/virtual_hosts.hpp"

#include <algorithm>

namespace sluice {

void VirtualHosts::add(const VirtualServer& server, const Directive& block, const Directive* default_mark,
                       Loader& loader) {
  if (default_mark && std::exchange(default_is_marked_, true)) {
    default_mark->fail("a duplicate default server for " + (*default_mark)[0].shown());
  }
  if (default_mark || !default_) default_ = &server;
  servers_.push_back(&server);
  if (!block.find("server_name")) names_.add_exact("", &server);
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
  names_.add(text, &server, [&](const VirtualServer* first) {
    if (first != &server) loader.warn(name.directive(), "conflicting server name \"" + name.shown() + "\" is ignored");
  });
}

const VirtualServer& VirtualHosts::find(std::string_view host, Exchange* exchange) const {
  if (servers_.size() == 1 && regexes_.empty()) return *default_;
  if (const auto* server = names_.find(host)) return **server;
  if (host.empty() || host.size() > Names::longest_name) return *default_;
  for (const auto& [regex, server] : regexes_) {
    if (exchange ? regex.match(host, *exchange) : regex.matches(host)) return *server;
  }
  return *default_;
}

const VirtualServer& VirtualHosts::find_for_tls(std::string_view name) const {
  try {
    const VirtualServer& named = name.empty() ? *default_ : find(name, nullptr);
    if (named.tls.context) return named;
  } catch (const std::runtime_error&) {
    // A pattern that exceeds its backtracking budget matches no server.
  }
  return *default_;
}

}  // namespace sluice
