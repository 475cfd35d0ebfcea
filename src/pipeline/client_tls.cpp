#include "sluice/pipeline/client_tls.hpp"

#include <fmt/core.h>

#include "sluice/base/crypto.hpp"
#include "sluice/net/tls.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice {

ClientTlsSettings::ClientTlsSettings(const Directive& block, const std::string& prefix, Loader& loader,
                                     std::size_t largest_file) {
  const auto value = [&](const char* name) {
    const Argument* given = block.inherited_value(prefix + name);
    digest += sha256(given ? given->text() : "");
    return given;
  };
  const auto file = [&](const char* name) -> std::filesystem::path {
    const Argument* path = value(name);
    if (!path) return {};
    digest += sha256(loader.read_file(*path, largest_file));
    return loader.input_path(*path);
  };
  if (const Argument* given = value("verify")) verify = given->flag();
  if (const Argument* given = value("verify_depth")) verify_depth = given->integer(0, 100);
  if (const Argument* given = value("ciphers")) ciphers = given->text();
  if (const Directive* protocols = block.inherited(prefix + "protocols")) read_protocols(*protocols);
  if (const auto authorities = file("trusted_certificate"); !authorities.empty()) trusted = {authorities};
  revoked = file("crl");
  const auto key = file("certificate_key");
  if (const auto chain = file("certificate"); !chain.empty()) certificates = {{chain, key.empty() ? chain : key}};
  digest = sha256(fmt::format("{} {} {}", digest, allows_1_2, allows_1_3));
}

}  // namespace sluice
