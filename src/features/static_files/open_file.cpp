#include "features/static_files/open_file.hpp"

#include <fcntl.h>

#include <filesystem>

#include "sluice/net/file.hpp"
#include "sluice/net/thread_pool.hpp"

namespace sluice::features::static_files {
namespace {

namespace fs = std::filesystem;

// Without O_NONBLOCK, a pipe put in a file's place would hold the thread.
constexpr int read_flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;

// The result is absent if opening needs the disk, or if a symbolic link must be checked.
std::optional<OpenFile> open_from_memory(const std::string& path, std::string_view root, Symlinks symlinks) {
  OpenFile file{open_cached(AT_FDCWD, path.c_str(), read_flags, symlinks == Symlinks::any)};
  const std::size_t below_root = file.descriptor ? 0 : path.find_first_not_of('/', root.size());
  if (!file.descriptor && errno == ELOOP && below_root != std::string::npos && path[below_root - 1] == '/') {
    const Descriptor folder = open_cached(AT_FDCWD, std::string{root}.c_str(), O_PATH | O_CLOEXEC, true);
    if (!folder) return std::nullopt;
    file.descriptor = open_cached(folder.get(), path.c_str() + below_root, read_flags, false);
  }
  if (file.descriptor && ::fstat(file.descriptor.get(), &file.status) == 0) return file;
  file.error = errno;
  if (file.is_missing()) return file;
  return std::nullopt;
}

bool is_permitted(const std::string& path, const std::string& resolved, const std::string& root, Symlinks symlinks) {
  if (symlinks == Symlinks::any || resolved == path) return true;
  std::error_code error;
  const std::string resolved_root = fs::canonical(root.empty() ? "/" : root, error);
  if (error || !is_within(resolved, resolved_root)) return false;
  const fs::path direct = fs::path{resolved_root + '/' + path.substr(root.size())}.lexically_normal();
  return symlinks == Symlinks::inside_root || direct / "" == fs::path{resolved} / "";
}

OpenFile open_from_disk(const std::string& path, const std::string& root, Symlinks symlinks) {
  std::error_code error;
  const std::string resolved = fs::canonical(path, error);
  if (error) return {.error = error.value()};
  if (!is_permitted(path, resolved, root, symlinks)) return {.error = ELOOP};
  OpenFile file;
  if (::stat(resolved.c_str(), &file.status) != 0) return {.error = errno};
  if (path.ends_with('/') && !file.is_folder()) return {.error = ENOTDIR};
  if (!file.is_file()) return file;
  file.descriptor = Descriptor{::open(resolved.c_str(), read_flags | O_NOFOLLOW)};
  if (!file.descriptor || ::fstat(file.descriptor.get(), &file.status) != 0) return {.error = errno};
  return file;
}

}  // namespace

bool is_within(const std::string& path, const std::string& folder) {
  return path.starts_with(folder) &&
         (path.size() == folder.size() || folder.ends_with('/') || path[folder.size()] == '/');
}

Task<OpenFile> open_file(Loop& loop, std::string path, std::string_view root, Symlinks symlinks) {
  if (path.empty()) co_return OpenFile{.error = ENOENT};
  if (std::optional<OpenFile> file = open_from_memory(path, root, symlinks)) co_return std::move(*file);
  const Task<OpenFile> opening =
      run_blocking(loop, [path, base = std::string{root}, symlinks] { return open_from_disk(path, base, symlinks); });
  co_return co_await opening;
}

}  // namespace sluice::features::static_files
