#pragma once

#include <filesystem>

#include "features/acme/keys.hpp"
#include "sluice/net/resolver.hpp"
#include "sluice/pipeline/feature.hpp"
#include "sluice/upstream/fetch.hpp"

namespace sluice::features::acme {

// The settings of one `acme_issuer` block.
struct Issuer {
  static void declare(Registry& registry);
  // Throws ConfigError.
  Issuer(const Directive& block, Loader& loader);

  // These turn a record into what is stored, and back. They seal it if there is an `acme_secret`.
  std::string to_stored(const std::string& record) const;
  std::string from_stored(std::string_view stored) const;
  // The name under which something is stored. It depends on the authority and the secret, so that a change of either
  // starts afresh and overwrites nothing.
  std::string stored_name(std::string_view what) const;
  // The name that it had before there was a secret.
  std::string unsealed_name(std::string_view what) const;
  std::string account_description() const { return "account " + account_key_type.text() + external_account_id; }

  std::string name;
  std::string directory;
  std::vector<std::string> contacts;
  KeyType account_key_type;
  std::string account_key;  // This is PEM, and is empty if the key is to be generated.
  std::string external_account_id;
  std::string external_account_key;
  bool uses_tls_alpn = false;
  bool has_common_name = false;
  std::string preferred_chain;
  std::string profile;
  bool requires_profile = false;
  std::optional<TlsContext> tls;
  Resolver resolver;
  std::filesystem::path folder;  // This is empty if nothing is kept on disk.
  bool is_in_data_folder = true;
  std::string secret;
  std::string digest;  // This covers all the settings.
};

}  // namespace sluice::features::acme
