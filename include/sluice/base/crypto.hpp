#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sluice {

// Raw bytes; see to_hex().
std::string md5(std::string_view data);
std::string sha1(std::string_view data);
std::string sha256(std::string_view data);
std::string hmac_sha1(std::string_view key, std::string_view data);
std::string hmac_sha256(std::string_view key, std::string_view data);
std::string random_bytes(std::size_t count);

std::uint32_t crc32(std::string_view data);

std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

// Takes a time that tells nothing of where the two differ.
bool secrets_equal(std::string_view a, std::string_view b);

}  // namespace sluice
