#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>

#include "base/handover.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/net/stream.hpp"

// These helpers manage the process as a Unix daemon. They all throw std::runtime_error.
namespace sluice {

// The pid file. It is locked while the process lives, so that a second process cannot take the same file.
class PidFile {
 public:
  explicit PidFile(std::filesystem::path path);
  ~PidFile();

  void write_own_pid();

 private:
  std::filesystem::path path_;
  Descriptor file_;
  handover::Offer offer_;
};

// Forks. The parent waits, and exits with success only if the child calls ready(). No thread may exist yet.
class Daemonizer {
 public:
  Daemonizer();
  void ready();

 private:
  Descriptor to_parent_;
};

// Delivers signals as events of a loop. Make it before any other thread, since they inherit the blocked set.
class Signals {
 public:
  Signals(Loop& loop, std::function<void(int)> on_signal);

 private:
  void watch();

  int descriptor_;
  Stream readiness_;
  std::function<void(int)> on_signal_;
};

void raise_descriptor_limit();
// Call this before any thread starts, because each thread has its own priority. As in nginx, a failure is only logged.
void set_priority_and_core_limit(std::optional<int> priority, std::optional<std::uint64_t> largest_core);

// If the process is root, switches to the user that the directive names. That user first becomes the owner of the
// files, and of any of the folders that had to be created.
void switch_user(const Directive& user, const std::vector<std::filesystem::path>& folders,
                 const std::vector<std::filesystem::path>& files);

// Makes the folder if it is missing. Throws std::system_error unless this process can write in it.
void prepare_temp_folder(const std::filesystem::path& folder);

}  // namespace sluice
