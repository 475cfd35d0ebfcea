// Preloaded into a program, it gives a disk a fault for as long as a file of the fault's name is in $FAULTY_DISK.
//
//   slow, full   These affect Redis's append-only files.
//   stuck        Nothing is in the page cache, and reads and writes of bodies wait. The file "waiting" shows that one
//   does. no-space     Writes to the gateway's temporary files fail.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

struct Path {
  explicit Path(const char* name) {
    const char* folder = std::getenv("FAULTY_DISK");
    std::snprintf(text, sizeof text, "%s/%s", folder ? folder : "/nonexistent", name);
  }

  char text[PATH_MAX];
};

bool suffers(const char* fault, int descriptor, std::string_view part_of_name) {
  if (::access(Path{fault}.text, F_OK) != 0) return false;
  char link[64];
  std::snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  char target[PATH_MAX];
  const ssize_t size = ::readlink(link, target, sizeof target);
  const std::string_view name{target, size > 0 ? static_cast<std::size_t>(size) : 0};
  return name.ends_with(part_of_name);
}

constexpr std::string_view temporary = " (deleted)";

bool is_stuck(int descriptor) {
  return suffers("stuck", descriptor, ".bin") || suffers("stuck", descriptor, temporary);
}

void wait_while_stuck(int descriptor) {
  if (is_stuck(descriptor)) ::close(::creat(Path{"waiting"}.text, 0600));
  while (is_stuck(descriptor)) ::usleep(1000);
}

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

int fail_with(int error) {
  errno = error;
  return -1;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int fdatasync(int descriptor) {
  static auto* const next = real<decltype(fdatasync)>("fdatasync");
  if (suffers("slow", descriptor, ".aof")) ::usleep(300'000);
  return next(descriptor);
}

extern "C" ssize_t write(int descriptor, const void* bytes, std::size_t size) {
  static auto* const next = real<ssize_t(int, const void*, std::size_t)>("write");
  return suffers("full", descriptor, ".aof") ? fail_with(ENOSPC) : next(descriptor, bytes, size);
}

extern "C" ssize_t pwrite64(int descriptor, const void* bytes, std::size_t size, off64_t offset) {
  static auto* const next = real<ssize_t(int, const void*, std::size_t, off64_t)>("pwrite64");
  wait_while_stuck(descriptor);
  return suffers("no-space", descriptor, temporary) ? fail_with(ENOSPC) : next(descriptor, bytes, size, offset);
}

extern "C" ssize_t pread64(int descriptor, void* bytes, std::size_t size, off64_t offset) {
  static auto* const next = real<ssize_t(int, void*, std::size_t, off64_t)>("pread64");
  wait_while_stuck(descriptor);
  return next(descriptor, bytes, size, offset);
}

extern "C" ssize_t preadv64v2(int descriptor, const iovec* vectors, int count, off64_t offset, int flags) {
  static auto* const next = real<ssize_t(int, const iovec*, int, off64_t, int)>("preadv64v2");
  return is_stuck(descriptor) ? fail_with(EAGAIN) : next(descriptor, vectors, count, offset, flags);
}

extern "C" ssize_t sendfile64(int socket, int descriptor, off64_t* offset, std::size_t size) noexcept {
  static auto* const next = real<ssize_t(int, int, off64_t*, std::size_t)>("sendfile64");
  wait_while_stuck(descriptor);
  return next(socket, descriptor, offset, size);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
