#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sluice {

// Digests are returned as raw bytes. Use to_hex() to print them.
std::string md5(std::string_view data);
std::string sha1(std::string_view data);
std::string sha256(std::string_view data);
std::string hmac_sha1(std::string_view key, std::string_view data);
std::string hmac_sha256(std::string_view key, std::string_view data);
std::string random_bytes(std::size_t count);

std::uint32_t crc32(std::string_view data);

std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

// Compares in constant time, so the timing does not reveal where the texts differ.
bool secrets_equal(std::string_view a, std::string_view b);

}  // namespace sluice
