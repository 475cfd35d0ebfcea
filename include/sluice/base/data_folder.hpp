#pragma once

#include <filesystem>

namespace sluice {

// Creates PREFIX/data for its owner alone, and records its format. Throws std::runtime_error, also if a later release
// has written the folder.
void prepare_data_folder(const std::filesystem::path& folder);

}  // namespace sluice
