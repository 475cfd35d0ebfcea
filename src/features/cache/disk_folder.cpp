#include "features/cache/disk_folder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <system_error>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"
#include "sluice/net/thread_pool.hpp"

namespace sluice::features::cache {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view draft_mark = "sluice-draft-";
constexpr std::size_t key_digits = 32;

bool is_hex(std::string_view text) { return text.find_first_not_of("0123456789abcdef") == std::string_view::npos; }

// Anything else in the folder belongs to somebody else.
bool is_entry_name(std::string_view name) {
  const std::string_view key = take_until(name, '.');
  return key.size() == key_digits && is_hex(key) && (name.empty() || name.size() == key_digits) && is_hex(name);
}

// Tries again after making the path's folder, which anyone may have deleted. `action` gives false and sets errno if it
// fails.
template <class Action>
bool in_folder_of(const fs::path& path, Action action) {
  if (action()) return true;
  if (errno != ENOENT) return false;
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  errno = error.value();
  return !error && action();
}

bool write_at(const Descriptor& file, std::string_view bytes, std::uint64_t offset) {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0) return false;
    bytes.remove_prefix(count);
    offset += count;
  }
  return true;
}

}  // namespace

DiskFolder::DiskFolder(fs::path path, std::vector<std::size_t> levels)
    : path_(std::move(path)),
      levels_(std::move(levels)),
      draft_prefix_(std::string{draft_mark} + to_hex(random_bytes(6)) + '-') {}

void DiskFolder::open(const DiskLimits& limits) {
  index_.set_limits(limits);
  if (!is_open_.exchange(true)) post_to_thread_pool([weak = weak_from_this(), path = path_] { load_all(weak, path); });
}

std::string DiskFolder::path_of(std::string_view name) const {
  std::string path = path_.native() + '/';
  std::size_t end = key_digits;
  for (const std::size_t length : levels_) path.append(name.substr(end -= length, length)) += '/';
  return path.append(name);
}

void DiskFolder::load_all(const std::weak_ptr<DiskFolder>& weak, const fs::path& path) {
  std::error_code error;
  fs::recursive_directory_iterator item{path, fs::directory_options::skip_permission_denied, error};
  for (; !error && item != fs::recursive_directory_iterator{}; item.increment(error)) {
    const std::shared_ptr<DiskFolder> folder = weak.lock();
    if (!folder) return;
    const std::string name = item->path().filename();
    if (name.size() > 2 || !is_hex(name)) item.disable_recursion_pending();
    if (name.starts_with(draft_mark) && !name.starts_with(folder->draft_prefix_)) ::unlink(item->path().c_str());
    if (is_entry_name(name)) folder->load_file(item->path());
  }
  if (error && error != std::errc::no_such_file_or_directory)
    log(Level::error, "cannot read the cache in \"{}\": {}", path.string(), error.message());
  if (const std::shared_ptr<DiskFolder> folder = weak.lock()) folder->index_.finish_loading();
}

void DiskFolder::load_early(const Digest& key, const Digest& variant) {
  load_file(path_of(DiskIndex::File::name_of(key, nullptr)));
  load_file(path_of(DiskIndex::File::name_of(key, &variant)));
}

void DiskFolder::load_file(const fs::path& path) {
  const auto open = [&path] {
    return Descriptor{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)};
  };
  // The first read waits for the disk without the lock, and the second sees what is there under it.
  read_summary(open());
  const std::lock_guard lock{names_mutex_};
  const Descriptor file = open();
  if (!file) return;
  const std::optional<FileSummary> summary = read_summary(file);
  const bool is_first = !path.has_extension();
  const std::string name =
      summary ? DiskIndex::File::name_of(summary->key, is_first ? nullptr : &summary->variant) : "";
  const bool is_in_place = summary && path == path_of(name);
  if (is_in_place && index_.holds(summary->key, name)) return;
  DiskIndex::Files dropped;
  if (!is_in_place || !index_.adopt(*summary, is_first, Clock::now(), dropped)) ::unlink(path.c_str());
  unlink_all(dropped);
}

std::optional<OpenEntry> DiskFolder::read(const DiskIndex::File& file) {
  const std::string path = path_of(file.name());
  if (std::optional<OpenEntry> entry = read_entry_file(path, file.summary, true)) return entry;
  // The file may be getting its name or a new entry at this moment.
  const std::lock_guard lock{names_mutex_};
  return read_entry_file(path, file.summary, true);
}

std::shared_ptr<DiskFolder::Draft> DiskFolder::make_draft() {
  // Deleting a large file frees its blocks, which can take long.
  const auto dispose = [folder = shared_from_this()](Draft* draft) {
    post_to_thread_pool([folder, draft] {
      const std::unique_ptr<Draft> owned{draft};
      if (draft->file && !draft->path.empty()) ::unlink(draft->path.c_str());
      folder->index_.unreserve(draft->reserved_bytes);
    });
  };
  return {new Draft{path_ / (draft_prefix_ + std::to_string(++drafts_))}, dispose};
}

bool DiskFolder::write(Draft& draft, std::string_view bytes) {
  const auto create = [&draft] {
    draft.file = Descriptor{::open(draft.path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
    return static_cast<bool>(draft.file);
  };
  if ((!draft.file && !in_folder_of(draft.path, create)) || !write_at(draft.file, bytes, draft.size))
    return report_failure();
  draft.size += bytes.size();
  return true;
}

bool DiskFolder::append(Draft& draft, std::string_view bytes) {
  DiskIndex::Files dropped;
  if (!index_.reserve(bytes.size(), dropped)) return false;
  draft.reserved_bytes += bytes.size();
  if (!dropped.empty()) remove(dropped);
  return write(draft, bytes);
}

bool DiskFolder::commit(Draft& draft, const std::string& entry, const FileSummary& summary,
                        const DiskIndex::FillPtr& fill, bool voids_others) {
  if (!write(draft, entry + serialise(summary))) return false;
  const std::lock_guard lock{names_mutex_};
  index_.unreserve(std::exchange(draft.reserved_bytes, 0));
  if (!publish(draft.path, summary, fill, voids_others)) return false;
  draft.path.clear();
  return true;
}

bool DiskFolder::renew(const DiskIndex::FilePtr& file, const std::string& entry, const FileSummary& summary,
                       const DiskIndex::FillPtr& fill) {
  const std::lock_guard lock{names_mutex_};
  if (file->is_dropped) return false;
  const std::string path = path_of(file->name());
  const Descriptor open{::open(path.c_str(), O_RDWR | O_CLOEXEC)};
  if (read_summary(open) != file->summary) return false;
  const bool is_written = (write_at(open, entry + serialise(summary), summary.body_bytes) &&
                           ::ftruncate(open.get(), static_cast<off_t>(file_size(summary))) == 0) ||
                          report_failure();
  if (is_written && publish(path, summary, fill, false)) return true;
  unlink_all(index_.drop(file));
  return false;
}

bool DiskFolder::publish(const std::string& source, const FileSummary& summary, const DiskIndex::FillPtr& fill,
                         bool voids_others) {
  DiskIndex::Files dropped;
  const DiskIndex::FilePtr file = index_.insert(summary, fill, voids_others, Clock::now(), dropped);
  if (!file) return false;
  const std::string path = path_of(file->name());
  const bool is_named =
      in_folder_of(path, [&] { return std::rename(source.c_str(), path.c_str()) == 0; }) || report_failure();
  if (!is_named) index_.drop(file);
  unlink_all(dropped, is_named ? file->name() : "");
  return is_named;
}

void DiskFolder::unlink_all(const DiskIndex::Files& dropped, std::string_view except) const {
  for (const DiskIndex::FilePtr& file : dropped) {
    if (const std::string name = file->name(); name != except) ::unlink(path_of(name).c_str());
  }
}

void DiskFolder::remove(const DiskIndex::Files& dropped) {
  for (const DiskIndex::FilePtr& file : dropped) {
    const std::string name = file->name();
    const std::lock_guard lock{names_mutex_};
    // A newer file may have been given the name since.
    if (!index_.holds(file->summary.key, name) || index_.is_loading()) ::unlink(path_of(name).c_str());
  }
}

bool DiskFolder::remove_first_file(const Digest& key) {
  const std::lock_guard lock{names_mutex_};
  return ::unlink(path_of(DiskIndex::File::name_of(key, nullptr)).c_str()) == 0;
}

void DiskFolder::trim() {
  constexpr std::size_t files_at_once = 1000;
  const std::uint64_t min_free = index_.limits().min_free;
  for (DiskIndex::Files dropped; dropped.size() % files_at_once == 0;) {
    std::error_code unknown;
    const std::uint64_t available = min_free == 0 ? 0 : fs::space(path_, unknown).available;
    dropped = index_.trim(Clock::now(), min_free - std::min(min_free, available), files_at_once);
    if (dropped.empty()) return;
    remove(dropped);
  }
}

bool DiskFolder::report_failure() {
  const std::string cause = std::generic_category().message(errno);
  const std::lock_guard lock{log_mutex_};
  if (log_throttle_.allows()) log(Level::error, "cannot write to the cache in \"{}\": {}", path_.string(), cause);
  return false;
}

}  // namespace sluice::features::cache
