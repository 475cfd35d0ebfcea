#include "sluice/pipeline/client_tls.hpp"

#include <fmt/core.h>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"
#include "sluice/net/tls.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice {

std::pair<std::string, std::string> read_tls_command(const Directive& command, const Loader& loader) {
  const std::string& name = command[0].text();
  const bool names_a_file = equals_ignoring_case(name, "Certificate") || equals_ignoring_case(name, "PrivateKey");
  return {name, names_a_file ? loader.input_path(command[1]).string() : command[1].text()};
}

ClientTlsSettings::ClientTlsSettings(const Directive& block, const std::string& prefix, Loader& loader,
                                     std::size_t largest_file) {
  const auto value = [&](const char* name) {
    const Argument* given = block.inherited_value(prefix + name);
    digest += sha256(given ? given->text() : "");
    return given;
  };
  const auto file = [&](const char* name) -> std::filesystem::path {
    const Argument* path = value(name);
    if (!path || *path == "") return {};
    digest += sha256(loader.read_file(*path, largest_file));
    return loader.input_path(*path);
  };
  if (const Argument* given = value("verify")) verify = given->flag();
  if (const Argument* given = value("verify_depth")) verify_depth = given->integer(0, 100);
  if (const Argument* given = value("ciphers")) ciphers = given->text();
  read_protocols(block.inherited_all(prefix + "protocols"));
  if (const Argument* path = value("password_file")) read_passwords(loader.read_file(*path, largest_file));
  for (const Directive* command : block.inherited_all(prefix + "conf_command")) {
    commands.push_back(read_tls_command(*command, loader));
    digest += sha256(commands.back().first + ' ' + commands.back().second);
  }
  if (const auto authorities = file("trusted_certificate"); !authorities.empty()) trusted = {authorities};
  revoked = file("crl");
  const auto key = file("certificate_key");
  if (const auto chain = file("certificate"); !chain.empty()) certificates = {{chain, key.empty() ? chain : key}};
  digest = sha256(fmt::format("{} {} {}", digest, allows_1_2, allows_1_3));
}

}  // namespace sluice
