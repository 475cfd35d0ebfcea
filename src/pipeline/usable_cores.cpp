#include "pipeline/usable_cores.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>

#include "sluice/base/text.hpp"

namespace sluice {
namespace {

// Version 2 has both numbers in one file, with "max" for no limit. Version 1 has a file for each, with -1 for none.
std::optional<std::size_t> limit_in(const std::filesystem::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream{group / "cpu.max"} >> quota >> period)) {
    std::ifstream{group / "cpu.cfs_quota_us"} >> quota;
    std::ifstream{group / "cpu.cfs_period_us"} >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota + period - 1) / period;
}

}  // namespace

std::optional<std::size_t> cgroup_cpu_limit(const std::filesystem::path& root) {
  std::optional<std::size_t> lowest;
  std::ifstream memberships{root / "proc/self/cgroup"};
  for (std::string line; std::getline(memberships, line);) {
    std::string_view path = line;
    take_until(path, ':');
    const std::string controllers{take_until(path, ':')};
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    const std::filesystem::path mount = root / (controllers.empty() ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    // A container may see its own group at the mount's top, whatever the path says, so every level is tried.
    for (std::filesystem::path group = std::filesystem::path{path}.relative_path();; group = group.parent_path()) {
      if (const std::optional<std::size_t> limit = limit_in(mount / group))
        lowest = std::min(*limit, lowest.value_or(*limit));
      if (group.empty()) break;
    }
  }
  return lowest;
}

std::size_t usable_cores() {
  cpu_set_t cores;
  const std::size_t allowed = ::sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  return std::min(allowed, cgroup_cpu_limit("/").value_or(allowed));
}

}  // namespace sluice
