#include "features/auth/password_file.hpp"

#include <apr_md5.h>

#include "sluice/base/crypto.hpp"

namespace sluice::features::auth {

StringMap<std::string> parse_password_file(std::string_view text) {
  StringMap<std::string> hashes;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    line = take_until(line, '\r');
    const std::string_view name = take_until(line, ':');
    const std::string_view hash = take_until(line, ':');
    if (!name.empty() && !name.starts_with('#')) hashes.emplace(name, hash);
  }
  return hashes;
}

bool password_matches(const std::string& password, const std::string& hash) {
  constexpr std::size_t sha1_size = 20;
  if (hash.empty() || password.find('\0') != std::string::npos) return false;
  if (hash.starts_with("{PLAIN}")) return secrets_equal(password, hash.substr(7));
  if (!hash.starts_with("{SSHA}")) return apr_password_validate(password.c_str(), hash.c_str()) == APR_SUCCESS;
  const std::string digest_and_salt = from_base64(hash.substr(6)).value_or("");
  return digest_and_salt.size() >= sha1_size &&
         secrets_equal(sha1(password + digest_and_salt.substr(sha1_size)), digest_and_salt.substr(0, sha1_size));
}

}  // namespace sluice::features::auth
