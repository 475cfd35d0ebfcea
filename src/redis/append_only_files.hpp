#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace sluice::redis {

// The files in which the private server keeps its data. Each takes the data folder.

std::filesystem::path append_only_folder(const std::filesystem::path& data);

// After a clean stop, a file that ends in mid-command has been damaged. After a crash that is to be expected, and what
// is cut off was never acknowledged. The record lasts until the server has loaded the files.
void record_clean_stop(const std::filesystem::path& data);
bool stopped_cleanly(const std::filesystem::path& data);
void forget_clean_stop(const std::filesystem::path& data);

// How to mend them, if they have lost their manifest or their end.
std::optional<std::string> advice_on_loss(const std::filesystem::path& data);
std::string advice_on_damage(const std::filesystem::path& data);

// Whether they hold this text, such as the start of a key's name.
bool append_only_files_mention(const std::filesystem::path& data, std::string_view text);

}  // namespace sluice::redis
