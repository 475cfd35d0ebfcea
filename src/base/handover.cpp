#include "base/handover.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <atomic>
#include <cstdlib>
#include <map>

#include <fmt/core.h>

#include "sluice/base/text.hpp"

namespace sluice::handover {
namespace {

// In format 1, the variable holds "NUMBER=NAME&" for each descriptor, with the name percent-encoded. Every later
// release must be able to read this format.
constexpr const char* variable = "SLUICE_HANDOVER_1";

std::multimap<std::string, int> offered;
std::map<std::string, Descriptor> received;
std::atomic<bool> primary_flag{true};

std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

struct Spawned {
  pid_t pid = 0;
  int error = ECHILD;
};

// Spawns through an intermediate child that exits at once. systemd waits for a main process to drain only if that
// process is systemd's own child.
Spawned spawn_orphan(const char* program, const posix_spawn_file_actions_t& actions, char* const* arguments,
                     char* const* environment) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return {.error = errno};
  const Descriptor from_child{ends[0]};
  const Descriptor to_parent{ends[1]};
  Spawned spawned;
  const pid_t child = ::fork();
  if (child < 0) return {.error = errno};
  if (child == 0) {
    spawned.error = ::posix_spawn(&spawned.pid, program, &actions, nullptr, arguments, environment);
    ::_exit(::write(to_parent.get(), &spawned, sizeof spawned) < 0 ? 1 : 0);
  }
  TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  return ::read(from_child.get(), &spawned, sizeof spawned) < 0 ? Spawned{} : spawned;
}

}  // namespace

Offer::Offer(std::string name, const Descriptor& descriptor) : name_(std::move(name)), descriptor_(descriptor.get()) {
  offered.emplace(name_, descriptor_);
}

Offer::~Offer() {
  std::erase_if(offered, [this](const auto& offer) { return offer.first == name_ && offer.second == descriptor_; });
}

pid_t start_successor(const std::string& program, const std::vector<std::string>& arguments) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  std::vector<std::string> environment{fmt::format("{}=", variable)};
  for (const auto& [name, descriptor] : offered) {
    // Duplicating a descriptor onto itself clears close-on-exec in the child alone.
    ::posix_spawn_file_actions_adddup2(&actions, descriptor, descriptor);
    environment[0] += fmt::format("{}=", descriptor);
    append_percent_encoded(environment[0], name, unsafe_in::argument);
    environment[0] += '&';
  }
  for (char** entry = environ; *entry; ++entry) {
    // WATCHDOG_PID would tell the successor that systemd's watchdog is meant for another process.
    if (!std::string_view{*entry}.starts_with("WATCHDOG_PID=")) environment.emplace_back(*entry);
  }
  const auto [successor, error] =
      spawn_orphan(program.c_str(), actions, pointers_to(arguments).data(), pointers_to(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error{error, std::generic_category(), "cannot run \"" + program + '"'};
  return successor;
}

bool receive() {
  const char* text = std::getenv(variable);
  if (!text) return false;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view entry = take_until(rest, '&');
    const int descriptor = parse_integer<int>(take_until(entry, '=')).value_or(-1);
    if (::fcntl(descriptor, F_SETFD, FD_CLOEXEC) == 0) received[form_decoded(entry)] = Descriptor{descriptor};
  }
  ::unsetenv(variable);
  primary_flag = false;
  return true;
}

Descriptor take(const std::string& name) {
  auto entry = received.extract(name);
  return entry ? std::move(entry.mapped()) : Descriptor{};
}

void close_untaken() { received.clear(); }

bool is_primary() { return primary_flag; }
void set_primary(bool value) { primary_flag = value; }

}  // namespace sluice::handover
