#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace sluice::features::auth {

std::optional<std::string> from_base64url(std::string_view text);

// One JSON Web Key that verifies signatures.
class SigningKey {
 public:
  // Returns nothing if the key is for encryption or for an unsupported algorithm. Throws std::runtime_error if the key
  // is malformed or too short.
  static std::optional<SigningKey> read(const nlohmann::json& key);

  const std::string& id() const { return id_; }
  bool is_for(std::string_view algorithm) const;
  // Returns the size of a shared secret, or nothing for a public key.
  std::optional<std::size_t> secret_bits() const { return secret_bits_; }
  // The token must have three parts, and its header must name an algorithm that this key is for.
  bool verifies(std::string_view token) const { return verify_(token); }

 private:
  std::string id_;
  std::span<const std::string_view> algorithms_;
  std::optional<std::size_t> secret_bits_;
  std::function<bool(std::string_view)> verify_;
};

}  // namespace sluice::features::auth
