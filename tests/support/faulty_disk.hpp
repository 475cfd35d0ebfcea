#pragma once

#include <filesystem>

#include <fmt/format.h>

#include "support/files.hpp"
#include "support/process.hpp"

namespace sluice::test {

/// A disk under a gateway and its private Redis that can be given the faults that preload/faulty_disk.cpp lists.
class FaultyDisk {
 public:
  FaultyDisk() {
    const std::string real = run({"sh", "-c", "command -v redis-server"}).out;
    folder_.write("redis-server", fmt::format("#!/bin/sh\nexport LD_PRELOAD={} FAULTY_DISK={}\nexec {} \"$@\"\n",
                                              FAULTY_DISK_LIBRARY, folder_.path(), real.substr(0, real.find('\n'))));
    std::filesystem::permissions(folder_.path("redis-server"), std::filesystem::perms::owner_all);
  }

  /// For a gateway whose private server is to use it. The gateway syncs that server's files itself.
  ProcessOptions for_gateway() const {
    return {.env = {fmt::format("PATH={}:{}", folder_.path(), std::getenv("PATH")), "FAULTY_DISK=" + folder_.path(),
                    "LD_PRELOAD=" FAULTY_DISK_LIBRARY, "ASAN_OPTIONS=verify_asan_link_order=0"}};
  }

  void begin(std::string_view fault) const { folder_.write(fault, ""); }
  void end(std::string_view fault) const { std::filesystem::remove(folder_.path(fault)); }
  bool has_a_call_waiting() const { return file_exists(folder_.path("waiting")); }

 private:
  TempDir folder_;
};

}  // namespace sluice::test
