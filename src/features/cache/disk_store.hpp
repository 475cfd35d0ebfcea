#pragma once

#include <memory>
#include <string>

#include "features/cache/disk_folder.hpp"
#include "features/cache/store.hpp"
#include "sluice/base/lru_cache.hpp"

namespace sluice::features::cache {

// One worker's access to the cache in a folder.
class DiskStore final : public Store {
 public:
  DiskStore(Loop& loop, std::shared_ptr<DiskFolder> folder, const DiskLimits& limits, std::size_t local_bytes);

  const LocalVariants* find_local(std::string_view name) override { return local_.find(name); }
  Task<LookupResult> look_up(const LookupRequest& lookup) override;

  Task<Count> purge(std::string name) override;
  Task<Count> purge_prefix(std::string prefix) override;
  void purge_in_background(const std::string& name) override;

 private:
  Task<CachedReply> read(DiskIndex::FilePtr file);
  void keep_locally(const LookupRequest& lookup, const CachedReply& cached, const DiskIndex::FilePtr& file);
  Task<> keep_trimming();

  std::shared_ptr<DiskFolder> folder_;
  LruCache<LocalVariants> local_;
  Duration local_ttl_;
  Task<> trimming_;
};

}  // namespace sluice::features::cache
