#pragma once

#include <filesystem>

#include "config/tokenizer.hpp"

namespace sluice {

// Makes an argument of a word, replacing each ${env:NAME} and ${file:PATH}. Throws ConfigError.
Argument expand(const Directive& directive, const Token& word, const std::filesystem::path& prefix);

}  // namespace sluice
