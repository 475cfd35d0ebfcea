#include "features/cache/disk_store.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "features/cache/disk_fill_lock.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/net/thread_pool.hpp"

namespace sluice::features::cache {
namespace {

// The kernel keeps the files in memory anyway, so a worker keeps only the busiest entries.
constexpr std::size_t most_local_bytes = 8 * 1024 * 1024;
// The index learns that an entry is in use only when a worker reads it again.
constexpr Duration longest_local_ttl{1000};
constexpr Duration time_between_trims{1000};

// The task shares ownership of the folder, because it may outlive the store.
Task<Store::Count> delete_files(Loop& loop, std::shared_ptr<DiskFolder> folder, DiskIndex::Files dropped,
                                std::optional<Digest> unloaded_key) {
  if (dropped.empty() && !unloaded_key) co_return 0;
  const auto job = [=] {
    std::set<Digest> keys;
    for (const DiskIndex::FilePtr& file : dropped) keys.insert(file->summary.key);
    folder->remove(dropped);
    if (unloaded_key && folder->remove_first_file(*unloaded_key)) keys.insert(*unloaded_key);
    return std::ssize(keys);
  };
  const Task<std::ptrdiff_t> deleting = run_blocking(loop, job);
  co_return co_await deleting;
}

Task<> ignoring_count(Task<Store::Count> purging) { co_await purging; }

}  // namespace

DiskStore::DiskStore(Loop& loop, std::shared_ptr<DiskFolder> folder, const DiskLimits& limits, std::size_t local_bytes)
    : Store(loop, local_bytes),
      folder_(std::move(folder)),
      local_(std::min(local_bytes, most_local_bytes)),
      local_ttl_(std::min(longest_local_ttl, limits.inactive / 4)) {
  folder_->open(limits);
  trimming_ = keep_trimming();
}

Task<> DiskStore::keep_trimming() {
  while (true) {
    co_await folder_->trimming().wait_for_turn(loop(), time_between_trims);
    const std::function<void()> job = [folder = folder_] { folder->trim(); };
    const Task<> trimming = run_in_thread_pool(loop(), job);
    co_await trimming;
  }
}

Task<LookupResult> DiskStore::look_up(const LookupRequest& lookup) {
  using enum LookupResult::Action;
  DiskIndex& index = folder_->index();
  const DiskIndex::Query query{lookup};
  if (index.is_loading() && !index.holds(query)) {
    const std::function<void()> job = [folder = folder_, key = query.key, variant = query.variant] {
      folder->load_early(key, variant);
    };
    const Task<> loading = run_in_thread_pool(loop(), job);
    co_await loading;
  }

  const DiskIndex::Decision decision = index.decide(query, Clock::now(), unix_time<Duration>());
  LookupResult result{.action = decision.action, .vary = decision.vary};
  if (decision.fill) result.lock = std::make_shared<DiskFillLock>(*this, lookup, folder_, decision.fill, decision.file);
  if (!decision.file) co_return result;

  result.cached = co_await read(decision.file);
  if (result.cached.entry) {
    if (result.action == serve) keep_locally(lookup, result.cached, decision.file);
  } else if (result.action == serve) {
    // A file that has merely been replaced or evicted calls for another look, and not for a purge.
    result = {.action = decision.file->is_dropped ? vary_changed : damaged, .vary = lookup.vary};
  }
  co_return result;
}

Task<CachedReply> DiskStore::read(DiskIndex::FilePtr file) {
  const FileSummary& summary = file->summary;
  std::optional<OpenEntry> open = read_entry_file(folder_->path_of(file->name()), summary, false);
  if (!open) {
    const auto job = [folder = folder_, file] { return folder->read(*file); };
    const Task<std::optional<OpenEntry>> reading = run_blocking(loop(), job);
    open = co_await reading;
  }
  if (!open) co_return CachedReply{};

  const Instant now = Clock::now();
  const auto instant = [now, unix_ms = unix_time<Duration>()](std::int64_t time) {
    return now + Duration{time - unix_ms};
  };
  CachedReply cached{charge_to_budget(std::move(open->entry)),
                     instant(summary.generated_at),
                     now,
                     instant(summary.fresh_until),
                     instant(summary.stale_until),
                     summary.sharing};
  if (summary.body_bytes > 0)
    cached.body_file = {&loop(), std::make_shared<Descriptor>(std::move(open->file)), 0, summary.body_bytes};
  co_return cached;
}

void DiskStore::keep_locally(const LookupRequest& lookup, const CachedReply& cached, const DiskIndex::FilePtr& file) {
  const Instant now = Clock::now();
  if (cached.body_file.file || now >= cached.fresh_until) return;
  // Deleting the files is the usual way to empty such a cache, and takes effect at once.
  const auto is_still_stored = [file, path = folder_->path_of(file->name())] {
    return !file->is_dropped && ::access(path.c_str(), F_OK) == 0;
  };
  LocalVariants::Variant newest{lookup.scope, lookup.vary, lookup.variant, cached, is_still_stored};
  newest.cached.fresh_until = std::min(cached.fresh_until, now + local_ttl_);
  LocalVariants variants{std::move(newest), local_.find(lookup.name), now};
  const std::size_t bytes = variants.bytes();
  local_.store(lookup.name, std::move(variants), bytes);
}

Task<Store::Count> DiskStore::purge(std::string name) {
  const Digest key = DiskIndex::key_of(name);
  const bool is_loading = folder_->index().is_loading();
  return delete_files(loop(), folder_, folder_->index().purge(key), is_loading ? std::optional{key} : std::nullopt);
}

void DiskStore::purge_in_background(const std::string& name) { loop().detach(ignoring_count(purge(name))); }

Task<Store::Count> DiskStore::purge_prefix(std::string prefix) {
  return delete_files(loop(), folder_, folder_->index().purge_prefix(prefix), std::nullopt);
}

}  // namespace sluice::features::cache
