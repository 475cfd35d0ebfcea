#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "sluice/pipeline/loader.hpp"

namespace sluice::features::lua {

// The phases of a request are in the order in which they run.
enum class Phase {
  init,
  init_worker,
  exit_worker,
  ssl_client_hello,
  ssl_certificate,
  set,
  server_rewrite,
  rewrite,
  access,
  content,
  balancer,
  header_filter,
  body_filter,
  log,
  timer
};

constexpr bool has_request(Phase phase) { return phase >= Phase::set && phase != Phase::timer; }

// Returns the prefix of the phase's directives.
std::string_view name_of(Phase phase);

struct Chunk {
  // Throws std::system_error.
  static Chunk of_file(const std::filesystem::path& path);

  std::string name;  // This is Lua's chunk name, such as "@file.lua".
  std::string code;
  int first_line = 1;
};

// The code of one *_by_lua directive.
struct Script {
  // Throws ConfigError if the file cannot be read or the code has a syntax error.
  Script(const Directive& directive, Phase its_phase, std::size_t its_number, Loader& loader);

  Phase phase;
  std::size_t number;  // This is the script's index in MainConfig::scripts.
  std::string label;   // The label names the directive and its position in log messages.
  // The chunk is absent if the path has variables, or the file was missing at load.
  std::optional<Chunk> chunk;
  std::optional<Template> file;
};

}  // namespace sluice::features::lua
