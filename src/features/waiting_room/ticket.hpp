#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <openssl/types.h>

namespace sluice::features::waiting_room {

// The digest of a visitor's `key=`, which is all zeros in a room that has none.
using KeyDigest = std::array<char, 12>;

struct Ticket {
  bool operator==(const Ticket&) const = default;

  std::int64_t number = 0;
  bool was_admitted = false;  // During an outage, a gateway that has not heard of the admission relies on this.
};

// Turns tickets into cookies and back. A cookie is one AES block, which holds the ticket and 72 bits of the key's
// digest. Any other block decrypts to the wrong digest, so a cookie cannot be forged or changed. It is not thread-safe.
class TicketCipher {
 public:
  explicit TicketCipher(std::string_view secret);

  std::string seal(const Ticket& ticket, const KeyDigest& key) const;
  std::optional<Ticket> open(std::string_view cookie, const KeyDigest& key) const;

 private:
  using Context = std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)>;

  static Context make_context(std::string_view secret, bool encrypts);

  Context encryption_;
  Context decryption_;
};

}  // namespace sluice::features::waiting_room
