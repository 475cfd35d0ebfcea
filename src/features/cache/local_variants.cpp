#include "features/cache/local_variants.hpp"

#include <algorithm>

namespace sluice::features::cache {

LocalVariants::LocalVariants(Variant newest, const LocalVariants* known, Instant now) {
  constexpr std::size_t most_variants = 16;
  variants_.push_back(std::move(newest));
  if (!known) return;
  for (const Variant& other : known->variants_) {
    const Variant& first = variants_.front();
    const bool is_replaced = other.scope == first.scope && (other.vary != first.vary || other.text == first.text);
    if (!is_replaced && now < other.cached.fresh_until && variants_.size() < most_variants) variants_.push_back(other);
  }
}

Instant LocalVariants::last_expiry() const {
  Instant last;
  for (const Variant& item : variants_) last = std::max(last, item.cached.fresh_until);
  return last;
}

std::size_t LocalVariants::bytes() const {
  std::size_t bytes = sizeof(LocalVariants);
  for (const Variant& item : variants_)
    bytes += sizeof item + item.scope.size() + item.vary.size() + item.text.size() + item.cached.entry->bytes();
  return bytes;
}

}  // namespace sluice::features::cache
