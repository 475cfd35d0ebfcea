#include "redis/disk_sync.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "sluice/base/descriptor.hpp"

namespace sluice::redis {
namespace {

// Lets the sync thread answer safely even if the waiting task was cancelled or its loop was destroyed.
struct Caller {
  std::mutex mutex;
  Loop* loop = nullptr;
  Completion<bool> completion;
};

struct CallerGuard {
  ~CallerGuard() {
    const std::lock_guard lock{caller.mutex};
    caller.loop = nullptr;
    caller.completion = {};
  }

  Caller& caller;
};

}  // namespace

void DiskSync::start() {
  if (!thread_.joinable()) thread_ = std::jthread{[this](const std::stop_token& stop) { run(stop); }};
}

Task<bool> DiskSync::sync(Loop& loop) {
  Pending<bool> synced;
  const auto caller = std::make_shared<Caller>();
  caller->loop = &loop;
  caller->completion = Completion<bool>{synced};
  const CallerGuard guard{*caller};
  {
    const std::lock_guard lock{mutex_};
    callers_.emplace_back([caller](bool outcome) {
      const std::lock_guard caller_lock{caller->mutex};
      if (caller->loop) caller->loop->post([caller, outcome] { caller->completion.complete(outcome); });
    });
  }
  wanted_.notify_one();
  const bool outcome = co_await synced;
  co_return outcome;
}

void DiskSync::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock{mutex_};
    wanted_.wait_for(lock, stop, std::chrono::seconds{1}, [this] { return !callers_.empty(); });
    const std::vector<std::function<void(bool)>> callers = std::exchange(callers_, {});
    lock.unlock();
    const bool outcome = sync_files();
    for (const auto& answer : callers) answer(outcome);
  }
}

// There are two incremental files during a rewrite. Redis deletes the older only after it has synced the new base file.
bool DiskSync::sync_files() const {
  std::error_code error;
  for (std::filesystem::directory_iterator file{folder_, error}, end; !error && file != end; file.increment(error)) {
    if (!file->path().native().ends_with(".incr.aof")) continue;
    const Descriptor opened{::open(file->path().c_str(), O_RDONLY | O_CLOEXEC)};
    if (opened ? ::fdatasync(opened.get()) != 0 : errno != ENOENT) return false;
  }
  return !error;
}

}  // namespace sluice::redis
