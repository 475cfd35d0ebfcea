#include "redis/settings.hpp"

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/client_tls.hpp"

namespace sluice::redis {
namespace {

constexpr std::size_t most_addresses = 256;
constexpr std::size_t largest_tls_file = 4 * 1024 * 1024;

void read_topology(const Directive& block, Loader& loader, Settings& settings) {
  const Directive* chosen = nullptr;
  for (const auto* name : {"server", "sentinel", "cluster"}) {
    const Directive* directive = block.find(name);
    if (!directive) continue;
    if (chosen) directive->fail(R"(a redis block takes only one of "server", "sentinel" and "cluster")");
    chosen = directive;
  }
  if (!chosen) block.fail(R"(a redis block needs "server", "sentinel" or "cluster")");
  const bool by_sentinel = chosen->name == "sentinel";
  if (chosen->name == "cluster") settings.topology = Settings::Topology::cluster;
  if (by_sentinel) {
    settings.topology = Settings::Topology::sentinel;
    settings.master = (*chosen)[0].text();
  }
  for (const Argument& address : std::span{chosen->args}.subspan(by_sentinel ? 1 : 0)) {
    settings.addresses.push_back({loader.server_address(address, by_sentinel ? 26379 : 6379), address.shown()});
  }
}

Login read_login(const Directive& block, const std::string& prefix) {
  Login login;
  if (const Argument* password = block.value(prefix + "password")) login.password = password->text();
  if (const Argument* user = block.value(prefix + "user")) login.user = user->text();
  return login;
}

void read_tls(const Directive& block, Loader& loader, Settings& settings) {
  const Argument* wanted = block.value("tls");
  if (!wanted || !wanted->flag()) {
    for (const auto& child : block.children) {
      if (child->name.starts_with("tls_") && !wanted) child->fail('"' + child->name + R"(" needs "tls on")");
    }
    return;
  }
  const ClientTlsSettings tls{block, "tls_", loader, largest_tls_file};
  settings.identity += tls.digest;
  if (const Argument* name = block.value("tls_name")) settings.tls_name = name->text();
  try {
    settings.tls = TlsContext::for_client(tls);
  } catch (const std::runtime_error& error) {
    wanted->fail(error.what());
  }
}

}  // namespace

void Settings::declare(Registry& registry) {
  registry.directive({.name = "redis", .in = {"http"}, .repeats = true, .block = true});
  registry.directive({"sentinel", {"redis"}, 2, most_addresses + 1});
  registry.directive({"cluster", {"redis"}, 1, most_addresses});
  for (const auto* name : {"server", "user", "password", "sentinel_user", "sentinel_password", "database", "prefix",
                           "timeout", "replica_timeout", "allow_eviction", "connections", "tls", "tls_verify",
                           "tls_name", "tls_trusted_certificate", "tls_certificate", "tls_certificate_key"}) {
    registry.directive({name, {"redis"}});
  }
}

Settings Settings::read(const Directive& block, Loader& loader) {
  Settings settings{.name = block[0].shown()};
  read_topology(block, loader, settings);
  settings.login = read_login(block, "");
  settings.sentinel_login = read_login(block, "sentinel_");
  if (const Argument* database = block.value("database")) {
    settings.login.database = database->integer(0, 1'000'000);
    if (settings.topology == Topology::cluster && settings.login.database != 0) {
      database->fail("a cluster has only database 0");
    }
  }
  if (const Argument* prefix = block.value("prefix")) {
    // Braces would decide every key's slot.
    if (prefix->text().size() > 128 || prefix->text().find_first_of("{}") != std::string::npos) {
      prefix->fail_expecting("at most 128 characters, without braces");
    }
    settings.prefix = prefix->text();
  }
  if (const Argument* timeout = block.value("timeout")) {
    settings.timeout = timeout->duration();
    if (settings.timeout.count() == 0) timeout->fail_expecting("a time of at least 1ms");
  }
  if (const Argument* timeout = block.value("replica_timeout")) settings.replica_timeout = timeout->duration();
  if (const Argument* allowed = block.value("allow_eviction")) settings.allows_eviction = allowed->flag();
  if (const Argument* count = block.value("connections")) settings.connections = count->integer(1, 64);
  read_tls(block, loader, settings);

  std::string identity;
  for (const auto& child : block.children) {
    identity += child->name;
    for (const Argument& word : child->args) identity += sha256(word.text());
  }
  settings.identity = settings.name + ' ' + to_hex(sha256(identity + settings.identity));
  return settings;
}

}  // namespace sluice::redis
