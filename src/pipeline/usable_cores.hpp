#pragma once

#include <filesystem>
#include <optional>

namespace sluice {

// The cores that this process may run on, or fewer if its cgroup's CPU limit allows fewer.
std::size_t usable_cores();

// The lowest CPU limit of the process's cgroup and those above it, rounded up to whole cores. `root` stands for "/".
std::optional<std::size_t> cgroup_cpu_limit(const std::filesystem::path& root);

}  // namespace sluice
