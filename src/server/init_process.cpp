#include "server/init_process.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "sluice/base/descriptor.hpp"

namespace sluice {
namespace {

bool has_own_init = false;

[[noreturn]] void serve_as_init(pid_t gateway, const sigset_t& signals) {
  while (true) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (signal > 0 && signal != SIGCHLD) ::kill(gateway, signal);
    int status = 0;
    for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == gateway) ::_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    }
  }
}

}  // namespace

void stand_in_for_init() {
  if (::getpid() != 1) return;
  sigset_t signals;
  sigset_t before;
  ::sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTERM, SIGQUIT, SIGINT, SIGHUP, SIGUSR1, SIGUSR2}) ::sigaddset(&signals, signal);
  ::sigprocmask(SIG_BLOCK, &signals, &before);
  const pid_t child = ::fork();
  if (child < 0) throw_errno("cannot start as process 1");
  if (child > 0) serve_as_init(child, signals);
  has_own_init = true;
  ::sigprocmask(SIG_SETMASK, &before, nullptr);
}

bool is_child_of_own_init() { return has_own_init; }

}  // namespace sluice
