#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace sluice::redis {

// The files in which the private server keeps its data. Each takes the data folder.

std::filesystem::path append_only_folder(const std::filesystem::path& data);

// How to mend them, if they are there and their manifest is not.
std::optional<std::string> advice_on_lost_manifest(const std::filesystem::path& data);
std::string advice_on_damage(const std::filesystem::path& data);

// Whether they hold this text, such as the start of a key's name.
bool append_only_files_mention(const std::filesystem::path& data, std::string_view text);

}  // namespace sluice::redis
