#include "features/rate_limit/key_encoding.hpp"

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::rate_limit {

std::string_view KeyEncoding::encode(const ClientKey& client_key, Arena& arena) const {
  static constexpr ByteSet unsafe = unsafe_in::target.with("{}%!#").with_range(128, 255);

  std::string_view text = client_key.text;
  if (text.size() > longest_plain_key || (!client_key.is_address && holds_secret(text))) {
    text = arena.join({"#", to_hex(sha256(text))});
  } else if (unsafe.find_in(text) != text.size()) {
    std::string encoded;
    append_percent_encoded(encoded, text, unsafe);
    text = arena.keep(encoded);
  }
  return client_key.is_address ? arena.join({"!", text}) : text;
}

}  // namespace sluice::features::rate_limit
