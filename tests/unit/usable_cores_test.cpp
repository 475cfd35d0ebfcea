#include "pipeline/usable_cores.hpp"

#include <unistd.h>

#include <fstream>
#include <map>

#include <gtest/gtest.h>

namespace sluice {
namespace {

std::size_t limit_with(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = testing::TempDir() + "sluice-cgroup-" + std::to_string(::getpid());
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream{root / name} << text << '\n';
  }
  const std::size_t limit = cgroup_cpu_limit(root).value_or(0);
  std::filesystem::remove_all(root);
  return limit;
}

TEST(CgroupCpuLimit, IsTheLowestOnThePathRoundedUp) {
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "max 100000"}}), 0U);
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "50000 100000"}}), 1U);
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "0::/pod/app"},
                        {"sys/fs/cgroup/pod/cpu.max", "250000 100000"},
                        {"sys/fs/cgroup/pod/app/cpu.max", "800000 100000"}}),
            3U);
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/abc"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
            2U);
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "1:cpu:/"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
            0U);
}

}  // namespace
}  // namespace sluice
