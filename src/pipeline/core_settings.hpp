#pragma once

#include "pipeline/configuration.hpp"

// The directives that belong to no feature.
namespace sluice {

void declare_core_directives(Registry& registry);

std::filesystem::path pid_file_of(const Directive& root, const std::filesystem::path& prefix);
ProcessSettings read_process_settings(const Directive& root, const ConfigSource& source, Loader& loader);
RouteSettings read_route_settings(const Directive& block, RouteSettings inherited, Loader& loader);
void read_server_settings(const Directive& block, VirtualServer& server);

}  // namespace sluice
