#pragma once

#include <netdb.h>
#include <unistd.h>

#include <fstream>

#include "feature_table.hpp"
#include "pipeline/configuration.hpp"

// A made-up name in `listen` must not be sent to a resolver.
// NOLINTNEXTLINE(misc-definitions-in-headers,readability-inconsistent-declaration-parameter-name)
extern "C" int getaddrinfo(const char* /*name*/, const char* /*port*/, const addrinfo* /*hints*/,
                           addrinfo** /*found*/) {
  return EAI_NONAME;
}

namespace sluice {

// As -t does, in the current folder. Throws ConfigError.
inline std::shared_ptr<Configuration> load_text(std::string_view text, ProcessState& process) {
  const ConfigSource source{std::filesystem::current_path(),
                            std::filesystem::absolute(fmt::format("{}.conf", ::getpid()))};
  std::ofstream{source.file} << text;
  return load_configuration(source, features::table, process);
}

}  // namespace sluice
