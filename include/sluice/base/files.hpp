#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace sluice {

// The whole file, without a byte order mark. Throws std::system_error, also if it is larger than `most_bytes`.
std::string read_text_file(const std::filesystem::path& path, std::size_t most_bytes);

// Replaces the file whole or not at all, with mode 0600. Throws std::system_error.
void write_private_file(const std::filesystem::path& path, std::string_view text);

}  // namespace sluice
