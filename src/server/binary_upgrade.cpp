#include "server/binary_upgrade.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <csignal>
#include <filesystem>

#include "base/handover.hpp"
#include "base/process_handle.hpp"

namespace sluice {
namespace {

constexpr const char* ready_socket_name = "ready";
constexpr Duration longest_start{180'000};
constexpr int longest_exit_ms = 5000;

}  // namespace

Invocation Invocation::of(int argc, char** argv) {
  // The path is used as given, because it may be a symbolic link that an upgrade points at another file.
  const std::filesystem::path given = argv[0];
  std::error_code reported_by_the_upgrade;
  return {given.has_parent_path() ? given : std::filesystem::read_symlink("/proc/self/exe", reported_by_the_upgrade),
          {argv, argv + argc}};
}

Successor::Successor(Loop& loop, const Invocation& invocation, std::function<void(bool)> on_outcome) {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
    throw_errno("cannot make a socket");
  ready_socket_ = Stream{loop, ends[0]};
  const Descriptor theirs{ends[1]};
  const handover::Offer offer{ready_socket_name, theirs};
  pid_ = handover::start_successor(invocation.program, invocation.arguments);
  process_ = watch_process(pid_);
  waiting_ = wait(std::move(on_outcome));
}

Successor::~Successor() {
  if (pending()) kill();
}

void Successor::kill() const { signal_process(process_, SIGKILL); }

Task<> Successor::wait(std::function<void(bool)> on_outcome) {
  Buffer input;
  const Io result = co_await ready_socket_.read(input, 1, longest_start);
  if (result != Io::ok) {
    // A successor that closed its socket is already exiting, and is left to report why.
    if (result == Io::timed_out) kill();
    pollfd exit{process_.get(), POLLIN};
    if (process_) ::poll(&exit, 1, longest_exit_ms);
  }
  on_outcome(result == Io::ok);
}

void notify_predecessor() {
  const Descriptor ready_socket = handover::take(ready_socket_name);
  handover::close_untaken();
  handover::set_primary(true);
  if (ready_socket) ::send(ready_socket.get(), "1", 1, MSG_NOSIGNAL);
}

}  // namespace sluice
