#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace sluice::redis {

// These functions inspect the private server's append-only files. `data` is the data folder.

std::filesystem::path append_only_folder(const std::filesystem::path& data);

// After a clean stop, a file that ends in the middle of a command has been damaged. After a crash such an end is
// normal, and the lost part was never acknowledged. The record of a clean stop lasts until Redis has loaded the files.
void record_clean_stop(const std::filesystem::path& data);
bool stopped_cleanly(const std::filesystem::path& data);
void forget_clean_stop(const std::filesystem::path& data);

// Returns repair instructions if the manifest is missing or the newest file has been truncated.
std::optional<std::string> advice_on_loss(const std::filesystem::path& data);
std::string advice_on_damage(const std::filesystem::path& data);

// Returns true if any of the files contains this text, such as the start of a key's name.
bool append_only_files_contain(const std::filesystem::path& data, std::string_view text);

}  // namespace sluice::redis
