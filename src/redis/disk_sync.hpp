#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "sluice/net/loop.hpp"

namespace sluice::redis {

// Syncs the private server's append-only file, on a thread of its own: once a second, and whenever a write waits for
// it. Redis is told never to sync, because it would either hold up every call or put off its writes.
class DiskSync {
 public:
  explicit DiskSync(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void start();
  // Whether all that Redis had written when it was called is on the disk. Callers share a sync.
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
