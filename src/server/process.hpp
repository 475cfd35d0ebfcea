#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>

#include "base/handover.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/net/stream.hpp"

// What a Unix daemon has to do about itself. All of it throws std::runtime_error.
namespace sluice {

// Locked while the process lives, which keeps a second one from taking the same file.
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
class Detachment {
 public:
  Detachment();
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
// Before any thread starts, since each has a priority of its own. As in nginx, a failure is only logged.
void set_priority_and_core_limit(std::optional<int> priority, std::optional<std::uint64_t> largest_core);

// If the process is root, gives the files, and those of the folders that it has to make, to the user that the directive
// names, and becomes that user.
void switch_user(const Directive& user, const std::vector<std::filesystem::path>& folders,
                 const std::vector<std::filesystem::path>& files);

// Makes the folder if it is missing. Throws std::system_error unless this process can write in it.
void prepare_temp_folder(const std::filesystem::path& folder);

}  // namespace sluice
