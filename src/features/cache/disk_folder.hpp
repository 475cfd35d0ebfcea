#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "features/cache/disk_file.hpp"
#include "features/cache/disk_index.hpp"
#include "sluice/base/descriptor.hpp"
#include "sluice/base/log.hpp"
#include "sluice/net/periodic_job.hpp"

namespace sluice::features::cache {

// The files of one `proxy_cache_path`, which every worker shares. Unless a comment says otherwise, a method may wait
// for the disk, and so belongs on the thread pool.
class DiskFolder : public std::enable_shared_from_this<DiskFolder> {
 public:
  // A file that is being written. It is deleted with this object, unless it has been committed.
  struct Draft {
    std::string path;
    Descriptor file;
    std::uint64_t size = 0;
    std::uint64_t reserved_bytes = 0;
  };

  // `levels` holds the lengths of the names of the subfolders.
  DiskFolder(std::filesystem::path path, std::vector<std::size_t> levels);

  // These do not wait. The first call of open() starts to read the folder into the index.
  void open(const DiskLimits& limits);
  DiskIndex& index() { return index_; }
  PeriodicJob& trimming() { return trimming_; }
  std::string path_of(std::string_view name) const;
  std::shared_ptr<Draft> make_draft();

  // Adds the files that might answer a query to the index, ahead of their turn.
  void load_early(const Digest& key, const Digest& variant);
  std::optional<OpenEntry> read(const DiskIndex::File& file);

  // These give false after a failure, which they log.
  bool append(Draft& draft, std::string_view bytes);
  bool commit(Draft& draft, const std::string& entry, const FileSummary& summary, const DiskIndex::FillPtr& fill,
              bool voids_others);
  // Replaces the entry of a file, and keeps its large body.
  bool renew(const DiskIndex::FilePtr& file, const std::string& entry, const FileSummary& summary,
             const DiskIndex::FillPtr& fill);

  void remove(const DiskIndex::Files& dropped);
  // Deletes a key's first file, which the index may not know of yet. Gives whether there was one.
  bool remove_first_file(const Digest& key);
  void trim();

 private:
  static void load_all(const std::weak_ptr<DiskFolder>& weak, const std::filesystem::path& path);
  void load_file(const std::filesystem::path& path);
  bool write(Draft& draft, std::string_view bytes);
  bool publish(const std::string& source, const FileSummary& summary, const DiskIndex::FillPtr& fill,
               bool voids_others);
  void unlink_all(const DiskIndex::Files& dropped, std::string_view except = {}) const;
  // Logs errno, and returns false.
  bool report_failure();

  std::filesystem::path path_;
  std::vector<std::size_t> levels_;
  std::string draft_prefix_;
  std::atomic<std::uint64_t> drafts_{0};
  std::atomic<bool> is_open_{false};
  DiskIndex index_;
  PeriodicJob trimming_;
  std::mutex names_mutex_;  // A file gets or loses its name under this lock, together with its place in the index.
  std::mutex log_mutex_;
  LogThrottle log_throttle_;
};

}  // namespace sluice::features::cache
