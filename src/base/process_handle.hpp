#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include "sluice/base/descriptor.hpp"

// For a process that need not be a child. Unlike its id, a handle never comes to mean another process.
namespace sluice {

// Becomes readable when the process ends. Empty if it has gone already.
inline Descriptor watch_process(pid_t pid) { return Descriptor{static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))}; }

inline void signal_process(const Descriptor& process, int signal) {
  ::syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0);
}

}  // namespace sluice
