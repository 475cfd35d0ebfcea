#include "features/cache/disk_fill_lock.hpp"

#include <algorithm>
#include <utility>

#include "sluice/base/unix_time.hpp"
#include "sluice/net/thread_pool.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration shortest_pause{1000};
constexpr Duration longest_pause{300'000};

}  // namespace

DiskFillLock::DiskFillLock(Store& store, LookupRequest lookup, std::shared_ptr<DiskFolder> folder,
                           DiskIndex::FillPtr fill, DiskIndex::FilePtr expired)
    : FillLock(store, std::move(lookup)),
      folder_(std::move(folder)),
      fill_(std::move(fill)),
      expired_(std::move(expired)),
      largest_body_(folder_->index().limits().bytes) {}

Task<bool> DiskFillLock::append(std::string bytes) {
  // Many copies of one large body would push everything else out of the cache.
  if (!has_spool_) has_spool_ = fill_ && folder_->index().claim_spool(fill_);
  if (!has_spool_) co_return false;
  if (!draft_) draft_ = folder_->make_draft();
  const std::size_t size = bytes.size();
  auto job = [folder = folder_, draft = draft_, piece = std::move(bytes)] { return folder->append(*draft, piece); };
  const Task<bool> writing = run_blocking(store().loop(), std::move(job));
  const bool is_written = co_await writing;
  if (is_written) spooled_bytes_ += size;
  co_return is_written;
}

Task<> DiskFillLock::store_entry(CachedReply& cached, const Cacheability& cacheability, std::string variant) {
  cached.start_lifetime(cacheability, cacheability.fresh);
  if (!fill_) co_return;
  LookupRequest stored = lookup();
  stored.vary = cacheability.vary;
  stored.variant = std::move(variant);
  const DiskIndex::Query query{stored};
  const std::int64_t now = unix_time<Duration>();
  const FileSummary summary{query.key,
                            query.scope,
                            query.variant,
                            stored.vary,
                            DiskIndex::start_of(stored),
                            cacheability.sharing,
                            cacheability.stale_terms.is_forbidden,
                            now - cacheability.age.count(),
                            now + cacheability.fresh.count(),
                            now + (cacheability.fresh + cacheability.stale).count(),
                            cached.body_file.size,
                            static_cast<std::uint32_t>(cached.entry->text().size())};

  // A large body that was not spooled just now is that of the expired entry, which the origin has confirmed.
  const bool keeps_body = cached.body_file.file && !draft_;
  if (!keeps_body && !draft_) draft_ = folder_->make_draft();
  // The entry is copied, because the memory budget that it is charged to belongs to this thread.
  auto job = [folder = folder_, draft = draft_, expired = expired_, fill = fill_, text = cached.entry->text(), summary,
              replaces = stored.replaces] {
    return draft ? folder->commit(*draft, text, summary, fill, replaces) : folder->renew(expired, text, summary, fill);
  };
  const Task<bool> storing = run_blocking(store().loop(), std::move(job));
  const bool is_stored = co_await storing;
  is_stored ? release_unchanged() : release_after_failure();
}

void DiskFillLock::release(Outcome outcome, Duration time) {
  const Instant now = Clock::now();
  if (outcome == Outcome::back_off)
    return end_fill(now + shortest_pause, now + std::clamp(time, shortest_pause, longest_pause));
  if (fill_ && expired_ && outcome == Outcome::discard)
    post_to_thread_pool([folder = folder_, dropped = folder_->index().drop(expired_)] { folder->remove(dropped); });
  end_fill(time > Duration{0} ? now + time : Instant{}, {});
}

void DiskFillLock::end_fill(Instant pass_until, Instant paused_until) {
  const DiskIndex::FillPtr fill = std::exchange(fill_, nullptr);
  if (!fill) return;
  if (std::exchange(has_spool_, false)) folder_->index().release_spool(fill);
  folder_->index().end_fill(fill, pass_until, paused_until);
}

}  // namespace sluice::features::cache
