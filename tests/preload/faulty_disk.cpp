// Preloaded into a program, it makes the append-only files slow or full while a file of that name is in $FAULTY_DISK.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

bool suffers(const char* fault, int descriptor) {
  const char* folder = std::getenv("FAULTY_DISK");
  char path[PATH_MAX];
  std::snprintf(path, sizeof path, "%s/%s", folder ? folder : "", fault);
  if (!folder || ::access(path, F_OK) != 0) return false;
  std::snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
  char target[PATH_MAX];
  const ssize_t size = ::readlink(path, target, sizeof target);
  return size > 0 && std::string_view{target, static_cast<std::size_t>(size)}.ends_with(".aof");
}

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" int fdatasync(int descriptor) {
  static auto* const next = real<int(int)>("fdatasync");
  if (suffers("slow", descriptor)) ::usleep(300'000);
  return next(descriptor);
}

extern "C" ssize_t write(int descriptor, const void* bytes, std::size_t size) {
  static auto* const next = real<ssize_t(int, const void*, std::size_t)>("write");
  if (!suffers("full", descriptor)) return next(descriptor, bytes, size);
  errno = ENOSPC;
  return -1;
}
