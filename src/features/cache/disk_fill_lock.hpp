#pragma once

#include <memory>
#include <string>

#include "features/cache/disk_folder.hpp"
#include "features/cache/fill_lock.hpp"

namespace sluice::features::cache {

// One request's part in filling a variant of a key in a folder.
class DiskFillLock final : public FillLock, private BodySpool {
 public:
  // `expired` is the file that the fill is to replace, and may be null.
  DiskFillLock(Store& store, LookupRequest lookup, std::shared_ptr<DiskFolder> folder, DiskIndex::FillPtr fill,
               DiskIndex::FilePtr expired);
  ~DiskFillLock() override { end_fill({}, {}); }

  std::uint64_t largest_body() const override { return largest_body_; }
  BodySpool* spool() override { return this; }
  Task<> store_entry(CachedReply& cached, const Cacheability& cacheability, std::string variant) override;

 private:
  Task<bool> append(std::string bytes) override;
  FileRange range() const override { return {&store().loop(), {draft_, &draft_->file}, 0, spooled_bytes_}; }
  void release(Outcome outcome, Duration time) override;
  void end_fill(Instant pass_until, Instant paused_until);

  std::shared_ptr<DiskFolder> folder_;
  DiskIndex::FillPtr fill_;  // This is null once the lock has been released.
  DiskIndex::FilePtr expired_;
  std::uint64_t largest_body_;
  std::shared_ptr<DiskFolder::Draft> draft_;
  std::uint64_t spooled_bytes_ = 0;
  bool has_spool_ = false;
};

}  // namespace sluice::features::cache
