#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include "sluice/base/descriptor.hpp"

// These functions use a pidfd, which works for any process. Unlike a pid, it is never reused for another process.
namespace sluice {

// Returns a descriptor that becomes readable when the process ends. It is empty if the process has already ended.
inline Descriptor watch_process(pid_t pid) { return Descriptor{static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))}; }

inline void signal_process(const Descriptor& process, int signal) {
  ::syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0);
}

}  // namespace sluice
