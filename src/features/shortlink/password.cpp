#include "features/shortlink/password.hpp"

#include <nlohmann/json.hpp>
#include <openssl/evp.h>

#include "sluice/base/crypto.hpp"
#include "sluice/net/thread_pool.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr int iterations = 100'000;
constexpr std::string_view hash_start = "pbkdf2-sha256$100000$";
constexpr std::size_t salt_size = 32;
constexpr std::size_t digest_bytes = 32;

std::string hash_with(std::string_view password, std::string_view salt) {
  std::string digest(digest_bytes, '\0');
  if (PKCS5_PBKDF2_HMAC(password.data(), static_cast<int>(password.size()),
                        reinterpret_cast<const unsigned char*>(salt.data()), static_cast<int>(salt.size()), iterations,
                        EVP_sha256(), digest_bytes, reinterpret_cast<unsigned char*>(digest.data())) != 1)
    return "";
  return fmt::format("{}{}${}", hash_start, salt, to_hex(digest));
}

Task<std::string> hash_in_pool(Loop& loop, std::string password, std::string salt) {
  return run_blocking(loop,
                      [password = std::move(password), salt = std::move(salt)] { return hash_with(password, salt); });
}

}  // namespace

bool is_password_hash(std::string_view text) {
  return text.starts_with(hash_start) && text.size() == hash_start.size() + salt_size + 1 + 2 * digest_bytes;
}

Task<bool> password_matches(Loop& loop, std::string password, std::string hash) {
  if (password.size() > longest_password) co_return false;
  const Task<std::string> hashing =
      hash_in_pool(loop, std::string{trim(password)}, hash.substr(hash_start.size(), salt_size));
  const std::string found = co_await hashing;
  co_return secrets_equal(found, hash);
}

Task<> hash_password_field(Loop& loop, nlohmann::json& fields) {
  if (!fields.contains("password")) co_return;
  const std::string password = Fields{fields}.text("password", longest_password).value_or("");
  if (password.empty() && Fields{fields}.find("password")) throw BadInput{"password must not be blank"};
  fields.erase("password");
  fields["password_hash"] = nullptr;
  if (password.empty()) co_return;
  const Task<std::string> hashing = hash_in_pool(loop, password, to_hex(random_bytes(salt_size / 2)));
  const std::string hash = co_await hashing;
  if (hash.empty()) throw std::runtime_error{"OpenSSL has no PBKDF2"};
  fields["password_hash"] = hash;
}

}  // namespace sluice::features::shortlink
