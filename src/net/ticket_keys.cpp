#include "net/ticket_keys.hpp"

#include <algorithm>
#include <list>
#include <mutex>

#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>

namespace sluice {
namespace {

struct TicketKey {
  ~TicketKey() { OPENSSL_cleanse(secrets.data(), secrets.size()); }

  std::array<unsigned char, 16> name{};
  std::array<unsigned char, 64> secrets{};  // The first half encrypts, and the second authenticates.
  std::chrono::seconds lifetime{};
  Instant made = Clock::now();
};

// Returns the key with this name, or with a null name the key for a new ticket.
std::optional<TicketKey> find_key(const unsigned char* name, std::chrono::seconds lifetime) {
  static std::mutex mutex;
  static std::list<TicketKey> keys;
  const Instant now = Clock::now();
  const std::lock_guard lock{mutex};
  keys.remove_if([now](const TicketKey& key) { return now - key.made > 2 * key.lifetime; });
  for (const TicketKey& key : keys) {
    if (name ? std::equal(key.name.begin(), key.name.end(), name)
             : key.lifetime == lifetime && now - key.made < lifetime)
      return key;
  }
  TicketKey made{.lifetime = lifetime};
  if (name || RAND_bytes(made.name.data(), made.name.size()) != 1 ||
      RAND_priv_bytes(made.secrets.data(), made.secrets.size()) != 1)
    return std::nullopt;
  return keys.emplace_back(made);
}

int prepare_ticket(SSL* ssl, unsigned char* name, unsigned char* iv, EVP_CIPHER_CTX* cipher, EVP_MAC_CTX* mac,
                   int seals) {
  constexpr int key_size = 32;
  const std::chrono::seconds lifetime{seals != 0 ? std::max(1L, SSL_SESSION_get_timeout(SSL_get_session(ssl))) : 0};
  const std::optional<TicketKey> key = find_key(seals != 0 ? nullptr : name, lifetime);
  if (!key) return 0;
  if (seals != 0) {
    std::ranges::copy(key->name, name);
    if (RAND_bytes(iv, EVP_CIPHER_get_iv_length(EVP_aes_256_cbc())) != 1) return -1;
  }
  char digest[] = "SHA256";
  const OSSL_PARAM parameters[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
                                   OSSL_PARAM_construct_end()};
  if (EVP_CipherInit_ex(cipher, EVP_aes_256_cbc(), nullptr, key->secrets.data(), iv, seals) != 1 ||
      EVP_MAC_init(mac, key->secrets.data() + key_size, key_size, parameters) != 1)
    return -1;
  // A result of 2 asks for a new ticket, which TLS 1.3 clients need because they use each only once.
  return seals == 0 && SSL_version(ssl) >= TLS1_3_VERSION ? 2 : 1;
}

}  // namespace

void use_rotating_ticket_keys(const TlsContext& context) {
  SSL_CTX_set_tlsext_ticket_key_evp_cb(context.native(), prepare_ticket);
}

}  // namespace sluice
