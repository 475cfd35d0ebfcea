#include "features/mysql/settings.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::mysql {
namespace {

constexpr std::size_t largest_tls_file = 4 * 1024 * 1024;

void apply(const Directive& directive, Loader& loader, Settings& settings) {
  const std::string& name = directive.name;
  const Argument& value = directive[0];
  const auto file = [&] {
    settings.identity += sha256(loader.read_file(value, largest_tls_file));
    return loader.input_path(value).string();
  };
  if (name == "server") settings.server = loader.server_address(value, 3306);
  if (name == "user") settings.user = value.text();
  if (name == "password") settings.password = value.text();
  if (name == "database") settings.database = value.text();
  if (name == "timeout") settings.timeout = value.duration();
  if (name == "connections") settings.connections = value.integer(1, 256);
  if (name == "tls") settings.tls = value.flag();
  if (name == "tls_verify") settings.tls_verify = value.flag();
  if (name == "tls_trusted_certificate") settings.tls_trusted_certificate = file();
  if (name == "tls_certificate") settings.tls_certificate = file();
  if (name == "tls_certificate_key") settings.tls_certificate_key = file();
  if (settings.timeout.count() == 0) value.fail_expecting("a time of at least 1ms");
  if (name.starts_with("tls_") && !directive.parent->find("tls")) directive.fail('"' + name + R"(" needs "tls on")");

  settings.identity += name + sha256(value.text());
  if (value.expansions().empty() || value.text().empty()) return;
  settings.secrets.push_back(name == "server" ? settings.server.host + settings.server.path : value.text());
}

}  // namespace

void Settings::declare(Registry& registry) {
  registry.directive({.name = "mysql", .in = {"http"}, .repeats = true, .block = true});
  for (const auto* name : {"server", "user", "password", "database", "timeout", "connections", "tls", "tls_verify",
                           "tls_trusted_certificate", "tls_certificate", "tls_certificate_key"}) {
    registry.directive({name, {"mysql"}});
  }
}

Settings Settings::read(const Directive& block, Loader& loader) {
  if (!block.find("server") || !block.find("user")) block.fail(R"(a mysql block needs "server" and "user")");
  Settings settings{{.charset = "utf8mb4", .tls_verify = true}, block[0].shown()};
  for (const auto& child : block.children) apply(*child, loader, settings);
  settings.identity = settings.name + ' ' + to_hex(sha256(settings.identity));
  return settings;
}

std::string Settings::without_secrets(std::string message) const {
  for (const std::string& secret : secrets) boost::replace_all(message, '\'' + secret + '\'', "'…'");
  return message;
}

}  // namespace sluice::features::mysql
