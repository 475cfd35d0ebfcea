#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "sluice/net/loop.hpp"

namespace sluice::redis {

// Syncs the private server's append-only file on a separate thread, once a second and whenever a write waits for a
// sync. Redis itself is told never to sync, because it would either block every call or delay its writes.
class DiskSync {
 public:
  explicit DiskSync(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void start();
  // Returns true once everything that Redis wrote before this call is on disk, or false on failure. Concurrent callers
  // share a sync.
  Task<bool> sync(Loop& loop);

 private:
  void run(const std::stop_token& stop);
  bool sync_files() const;

  std::filesystem::path folder_;
  std::mutex mutex_;
  std::condition_variable_any wanted_;
  std::vector<std::function<void(bool)>> callers_;
  std::jthread thread_;
};

}  // namespace sluice::redis
