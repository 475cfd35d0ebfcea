#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "config/grammar.hpp"

namespace sluice {

// Where a configuration comes from.
struct ConfigSource {
  std::filesystem::path prefix;
  std::filesystem::path file;
  std::string global_directives;  // The -g flag gives these directives.
  std::string error_log;          // The -e flag gives this path.
};

struct SourceFile {
  std::string name;
  std::string text;
};

struct ConfigTree {
  std::unique_ptr<Directive> root;
  std::vector<SourceFile> files;  // The files are kept unexpanded, so they hold no secret.
};

// Directives that a reading passes over, so that it can find the problems after them.
struct SkippedDirectives {
  std::set<std::pair<std::string, std::size_t>> places;  // Each is a file's name and an offset in it.
  std::string words;  // A reading fills this in with all the words that it has passed over.
};

// Reads a file and all that it includes, checking each directive against the grammar. Throws ConfigError.
ConfigTree read_config(const ConfigSource& source, const Grammar& grammar, SkippedDirectives* skipped = nullptr);

// Reads only the top-level directives with one name, and stops quietly at an error. This lets -s find the daemon when
// the file is broken, or names variables that are set only for the daemon.
ConfigTree skim_config(const ConfigSource& source, std::string_view wanted);

}  // namespace sluice
