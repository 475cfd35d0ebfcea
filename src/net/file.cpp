#include "sluice/net/file.hpp"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>

#include "sluice/net/thread_pool.hpp"

namespace sluice {
namespace {

constexpr std::uint64_t piece_size = 64 * 1024;
// A fast peer never makes the reader wait, so other requests get a turn after this many pieces.
constexpr unsigned pieces_per_turn = 16;
// The kernel reads ahead in units of at least this size.
constexpr std::uint64_t sample_distance = 128 * 1024;
// Pages that have just been sent are the last that the kernel evicts.
constexpr Duration sample_lifetime{100};

}  // namespace

ssize_t read_cached(int descriptor, std::span<char> space, std::uint64_t offset) {
  const iovec vector{space.data(), space.size()};
  const ssize_t count = ::preadv2(descriptor, &vector, 1, static_cast<off_t>(offset), RWF_NOWAIT);
  if (count >= 0 || errno != EOPNOTSUPP) return count;
  // tmpfs refuses RWF_NOWAIT, although it has no disk to wait for.
  struct statfs system {};
  const bool is_tmpfs = ::fstatfs(descriptor, &system) == 0 && system.f_type == TMPFS_MAGIC;
  return is_tmpfs ? ::preadv(descriptor, &vector, 1, static_cast<off_t>(offset)) : -1;
}

FileError::FileError(int error)
    : runtime_error("the file could not be read to its end: " +
                    (error == 0 ? "it has shrunk" : std::generic_category().message(error))) {}

bool FileRange::is_in_page_cache() const {
  struct Sampled {
    std::tuple<dev_t, ino_t, std::uint64_t, std::uint64_t> range;
    Instant trusted_until;
  };
  thread_local std::array<Sampled, 64> recent;
  struct stat status {};
  if (::fstat(file->get(), &status) != 0) return false;
  Sampled& latest = recent[status.st_ino % recent.size()];
  const Instant now = Clock::now();
  const std::tuple range{status.st_dev, status.st_ino, offset, size};
  if (latest.range == range && now < latest.trusted_until) return true;

  char byte = 0;
  for (std::uint64_t end = 0; end < size;) {
    end = std::min(end + sample_distance, size);
    if (read_cached(file->get(), {&byte, 1}, offset + end - 1) <= 0) return false;
  }
  latest = {range, now + sample_lifetime};
  return true;
}

Task<std::string_view> FileReader::read() {
  const std::size_t wanted = std::min(rest_.size, piece_size);
  if (wanted == 0) co_return "";
  if (++pieces_ % pieces_per_turn == 0) co_await sleep_for(*rest_.loop, Duration{0});
  if (!buffer_) buffer_ = std::make_shared_for_overwrite<char[]>(wanted);
  ssize_t count = read_cached(rest_.file->get(), {buffer_.get(), wanted}, rest_.offset);
  if (count <= 0) {
    const Task<ssize_t> reading = run_blocking(*rest_.loop, [range = rest_, buffer = buffer_, wanted] {
      const ssize_t result = ::pread(range.file->get(), buffer.get(), wanted, static_cast<off_t>(range.offset));
      if (result <= 0) throw FileError{result == 0 ? 0 : errno};
      return result;
    });
    count = co_await reading;
  }
  rest_.remove_prefix(count);
  co_return std::string_view{buffer_.get(), static_cast<std::size_t>(count)};
}

Descriptor open_cached(int folder, const char* path, std::uint64_t flags, bool follows_links) {
  const open_how how{.flags = flags, .resolve = RESOLVE_CACHED | (follows_links ? 0U : RESOLVE_NO_SYMLINKS)};
  return Descriptor{static_cast<int>(::syscall(SYS_openat2, folder, path, &how, sizeof how))};
}

}  // namespace sluice
