#include "features/consumers/api_key.hpp"

#include <algorithm>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::consumers {
namespace {

constexpr std::string_view mark = "slk_";
constexpr std::string_view digits = "0123456789abcdef";
constexpr std::size_t id_size = 16;
constexpr std::size_t random_size = 32;
constexpr std::size_t mac_size = 16;
constexpr std::size_t signed_size = mark.size() + id_size + random_size;
static_assert(partitions == digits.size());

std::string mac_of(std::string_view text, std::string_view secret) {
  return to_hex(hmac_sha256(secret, text)).substr(0, mac_size);
}

}  // namespace

std::size_t partition_of(std::string_view consumer) { return crc32(consumer) % partitions; }

std::string ApiKey::make(std::size_t partition, std::string_view secret) {
  std::string text = std::string{mark} + to_hex(random_bytes((id_size + random_size) / 2));
  text[mark.size()] = digits[partition];
  return text + mac_of(text, secret);
}

std::optional<ApiKey> ApiKey::parse(std::string_view text) {
  static constexpr ByteSet others =
      ByteSet{}.with_range(0, '0' - 1).with_range('9' + 1, 'a' - 1).with_range('f' + 1, 255);
  const bool has_form = text.size() == signed_size + mac_size && text.starts_with(mark) &&
                        others.find_in(text.substr(mark.size())) == text.size() - mark.size();
  return has_form ? std::optional{ApiKey{text}} : std::nullopt;
}

std::string_view ApiKey::id() const { return text_.substr(mark.size(), id_size); }

std::size_t ApiKey::partition() const { return digits.find(text_[mark.size()]); }

bool ApiKey::is_signed_with(std::string_view secret) const {
  return !secret.empty() && secrets_equal(text_.substr(signed_size), mac_of(text_.substr(0, signed_size), secret));
}

std::string ApiKey::digest() const { return to_hex(sha256(text_)); }

}  // namespace sluice::features::consumers
