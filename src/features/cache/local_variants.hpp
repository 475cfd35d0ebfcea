#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "features/cache/lookup.hpp"

namespace sluice::features::cache {

// The fresh replies to one key that a worker keeps in its own memory. They are invalidated together.
class LocalVariants {
 public:
  struct Variant {
    std::string scope;
    std::string vary;
    std::string text;
    CachedReply cached;
    std::function<bool()> is_still_stored;  // This is empty if the store itself tells the worker of every change.
  };

  // Holds the new variant, and those in `known` that it does not replace. `known` may be null.
  LocalVariants(Variant newest, const LocalVariants* known, Instant now);

  template <class VariantFor>
  const Variant* find(std::string_view scope, const VariantFor& variant_for, Instant now) const {
    for (const Variant& item : variants_) {
      if (item.scope == scope && now < item.cached.fresh_until && item.text == variant_for(item.vary)) return &item;
    }
    return nullptr;
  }

  Instant last_expiry() const;
  std::size_t bytes() const;

 private:
  std::vector<Variant> variants_;
};

}  // namespace sluice::features::cache
