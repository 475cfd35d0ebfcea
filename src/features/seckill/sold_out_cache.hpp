#pragma once

#include "features/seckill/sale_store.hpp"
#include "features/seckill/winner_set.hpp"
#include "sluice/base/lru_cache.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::seckill {

// One worker's cache of the sales that are not open, which lets it refuse claims without calling Redis. A user who may
// have won is still sent to Redis, so that a retried claim gets its token.
class SoldOutCache {
 public:
  struct Entry {
    // Returns the cached state with its clock moved forward to the present.
    SaleState current_state() const;

    SaleState sale_state;
    Instant loaded_at;
    std::shared_ptr<const WinnerSet> winners;
  };
  static constexpr std::size_t max_bytes = 64 * 1024 * 1024;

  explicit SoldOutCache(SaleStore& store) : store_(store) {}

  // Returns null if the sale is not cached. The pointer is valid until the caller next suspends.
  const Entry* find(std::string_view sale);
  // Starts loading the sale into the cache if `state` shows that the sale exists and is not open.
  void observe(const std::string& sale, const SaleState& state);

 private:
  struct KeptWinners {
    std::shared_ptr<WinnerSet> winners;
    std::size_t reserved_bytes = 0;  // This covers the whole list, even while only a part of it has been loaded.
    Instant used_at;
  };

  Task<> load(std::string sale);
  // Returns false if the sale's winners do not fit.
  bool keep(const std::string& sale, const std::shared_ptr<WinnerSet>& winners, std::size_t list_bytes);

  SaleStore& store_;
  StringMap<KeptWinners> kept_;
  std::size_t reserved_bytes_ = 0;
  LruCache<Instant> next_tries_{4 * 1024 * 1024};  // These are for the sales that did not fit.
  StringMap<Task<>> loads_;
};

}  // namespace sluice::features::seckill
