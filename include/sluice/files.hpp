#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace sluice {

// The whole file, without a byte order mark. Throws std::system_error, also if it is larger than `most_bytes`.
std::string read_text_file(const std::filesystem::path& path, std::size_t most_bytes);

}  // namespace sluice
