#include "features/waiting_room/ticket.hpp"

#include <cstring>
#include <stdexcept>

#include <boost/endian/conversion.hpp>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::waiting_room {
namespace {

using Block = std::array<unsigned char, 16>;

constexpr std::size_t mark_at = 6;
constexpr std::size_t digest_at = 7;
constexpr std::size_t digest_size = sizeof(Block) - digest_at;

void transform(EVP_CIPHER_CTX* context, Block& block) {
  int size = 0;
  if (EVP_CipherUpdate(context, block.data(), &size, block.data(), sizeof block) != 1)
    throw std::runtime_error{"OpenSSL could not process a ticket"};
}

}  // namespace

TicketCipher::TicketCipher(std::string_view secret)
    : encryption_(make_context(secret, true)), decryption_(make_context(secret, false)) {}

TicketCipher::Context TicketCipher::make_context(std::string_view secret, bool encrypts) {
  Context context{EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free};
  const std::string key = sha256(secret);
  const auto* bytes = reinterpret_cast<const unsigned char*>(key.data());
  if (!context || EVP_CipherInit_ex(context.get(), EVP_aes_256_ecb(), nullptr, bytes, nullptr, encrypts ? 1 : 0) != 1)
    throw std::runtime_error{"OpenSSL could not set up AES"};
  EVP_CIPHER_CTX_set_padding(context.get(), 0);
  return context;
}

std::string TicketCipher::seal(const Ticket& ticket, const KeyDigest& key) const {
  Block block{};
  boost::endian::store_little_u48(block.data(), ticket.number);
  block[mark_at] = ticket.was_admitted ? 1 : 0;
  std::memcpy(block.data() + digest_at, key.data(), digest_size);
  transform(encryption_.get(), block);
  return to_hex({reinterpret_cast<const char*>(block.data()), block.size()});
}

std::optional<Ticket> TicketCipher::open(std::string_view cookie, const KeyDigest& key) const {
  Block block{};
  if (cookie.size() != 2 * block.size()) return std::nullopt;
  for (std::size_t i = 0; i < block.size(); ++i) {
    const int high = OPENSSL_hexchar2int(cookie[2 * i]);
    const int low = OPENSSL_hexchar2int(cookie[2 * i + 1]);
    if (high < 0 || low < 0) return std::nullopt;
    block[i] = static_cast<unsigned char>(16 * high + low);
  }
  transform(decryption_.get(), block);
  if (CRYPTO_memcmp(block.data() + digest_at, key.data(), digest_size) != 0) return std::nullopt;
  return Ticket{static_cast<std::int64_t>(boost::endian::load_little_u48(block.data())), block[mark_at] == 1};
}

}  // namespace sluice::features::waiting_room
