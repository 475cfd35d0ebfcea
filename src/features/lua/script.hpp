#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "sluice/pipeline/loader.hpp"

namespace sluice::features::lua {

enum class Phase { init, init_worker, set, rewrite, access, content, header_filter, log, timer };

// As ngx.get_phase() gives it, and as its directives begin.
std::string_view name_of(Phase phase);

struct Chunk {
  // Throws std::system_error.
  static Chunk of_file(const std::filesystem::path& path);

  std::string name;  // as Lua wants it
  std::string code;
  int first_line = 1;
};

// The code that one directive gives.
struct Script {
  // Throws ConfigError, also for a syntax error.
  Script(const Directive& directive, Phase its_phase, std::size_t its_number, Loader& loader);

  Phase phase;
  std::size_t number;          // among the configuration's scripts
  std::string place;           // for the log
  std::optional<Chunk> chunk;  // absent if the file is not known at load, or was missing then
  std::optional<Template> file;
};

}  // namespace sluice::features::lua
