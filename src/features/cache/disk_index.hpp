#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "features/cache/disk_file.hpp"
#include "features/cache/lookup.hpp"
#include "sluice/base/clock.hpp"
#include "sluice/base/lru_cache.hpp"

namespace sluice::features::cache {

struct DiskLimits {
  std::uint64_t bytes = std::numeric_limits<std::int64_t>::max();
  std::size_t files = 8000;
  Duration inactive{600'000};
  std::uint64_t min_free = 0;
};

// What a folder holds, which of it was used last, and which keys are being filled. It does no I/O, so whoever is given
// files that it has dropped must delete them. Any thread may call it.
class DiskIndex {
 public:
  struct File {
    // A key's first file is named as in nginx, by the key's MD5, so that tools which delete such files still work.
    static std::string name_of(const Digest& key, const Digest* later_variant);
    std::string name() const { return name_of(summary.key, is_first ? nullptr : &summary.variant); }

    FileSummary summary;
    bool is_first = true;
    std::atomic<bool> is_dropped{false};
    Instant used_at;
    std::list<std::shared_ptr<File>>::iterator place;
  };
  using FilePtr = std::shared_ptr<File>;
  using Files = std::vector<FilePtr>;

  // The requests that are filling one variant.
  struct Fill {
    std::string slot;
    KeyStart start;
    Instant latest_start;
    std::size_t requests = 0;
    bool is_void = false;
    bool has_spool = false;
  };
  using FillPtr = std::shared_ptr<Fill>;

  struct Query {
    explicit Query(const LookupRequest& wanted);

    const LookupRequest& lookup;
    Digest key;
    Digest scope;
    Digest variant;
  };

  struct Decision {
    LookupResult::Action action;
    FilePtr file;
    FillPtr fill;
    std::string vary;
  };

  static Digest key_of(std::string_view name);
  static KeyStart start_of(const LookupRequest& lookup);

  void set_limits(const DiskLimits& limits);
  DiskLimits limits() const;

  // A fill that this begins must be ended.
  Decision decide(const Query& query, Instant now, std::int64_t unix_ms);
  // Until `pass_until` nobody waits for a fill of the variant, and until `paused_until` a stale entry is not refreshed.
  void end_fill(const FillPtr& fill, Instant pass_until, Instant paused_until);

  // Gives false if another request is already writing a large body for the variant.
  bool claim_spool(const FillPtr& fill);
  void release_spool(const FillPtr& fill);
  // Makes room for a body that is arriving. Gives false if such bodies alone would pass the limit.
  bool reserve(std::uint64_t bytes, Files& dropped);
  void unreserve(std::uint64_t bytes);

  // Adds a fill's file in place of those that it outdates. Returns null if the key has been purged since the fill
  // began. With `voids_others`, fills of the variant that are still running will not be stored.
  FilePtr insert(FileSummary summary, const FillPtr& fill, bool voids_others, Instant now, Files& dropped);
  // Adds a file that was found in the folder. Gives false if it is outdated, and should be deleted.
  bool adopt(FileSummary summary, bool is_first, Instant now, Files& dropped);
  // Whether the key has a file of this name.
  bool holds(const Digest& key, std::string_view name) const;
  bool holds(const Query& query) const;

  Files drop(const FilePtr& file);
  Files purge(const Digest& key);
  Files purge_prefix(std::string_view prefix);
  // Drops up to `most_files` files that are inactive or past a limit, or that must go to free `wanted_bytes`.
  Files trim(Instant now, std::uint64_t wanted_bytes, std::size_t most_files);

  // Until the folder has been read, purges are remembered for the files that are yet to be found.
  bool is_loading() const { return is_loading_; }
  void finish_loading();

  std::uint64_t bytes() const;

 private:
  // What is remembered about a variant besides its file.
  struct History {
    std::uint32_t misses = 0;
    Instant missed_at;
    Instant pass_until;
    Instant paused_until;
  };

  const Files& variants_of(const Digest& key) const;
  History& history_of(const std::string& slot);
  Decision decide_miss(const Query& query, FilePtr expired, Instant now, std::int64_t unix_ms);
  FilePtr add(FileSummary summary, bool is_first, Instant now, Files& dropped);
  void remove(FilePtr file, Files& dropped);
  bool is_over_limit() const { return file_bytes_ + reserved_bytes_ > limits_.bytes || by_use_.size() > limits_.files; }
  bool was_purged(const FileSummary& summary) const;

  mutable std::mutex mutex_;
  DiskLimits limits_;
  std::map<Digest, Files> by_key_;
  std::list<FilePtr> by_use_;  // The least recently used file is first.
  std::uint64_t file_bytes_ = 0;
  std::uint64_t reserved_bytes_ = 0;
  std::map<std::string, FillPtr, std::less<>> fills_;  // A slot is the key, the variant and the sharing level.
  LruCache<History> histories_{16 * 1024 * 1024};

  std::atomic<bool> is_loading_{true};
  std::set<Digest> purged_keys_;
  std::vector<std::string> purged_prefixes_;
};

}  // namespace sluice::features::cache
