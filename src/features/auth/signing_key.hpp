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
  // Absent for a key that is for encryption, or for an algorithm that is not supported. Throws std::runtime_error for
  // one that is malformed or too short.
  static std::optional<SigningKey> read(const nlohmann::json& key);

  const std::string& id() const { return id_; }
  bool is_for(std::string_view algorithm) const;
  // The size of a shared secret; absent for a public key.
  std::optional<std::size_t> secret_bits() const { return secret_bits_; }
  // The token has three parts, and its header names an algorithm that this key is for.
  bool has_signed(std::string_view token) const { return verify_(token); }

 private:
  std::string id_;
  std::span<const std::string_view> algorithms_;
  std::optional<std::size_t> secret_bits_;
  std::function<bool(std::string_view)> verify_;
};

}  // namespace sluice::features::auth
