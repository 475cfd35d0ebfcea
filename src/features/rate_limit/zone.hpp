#pragma once

#include <optional>
#include <string>

#include "features/rate_limit/local_store.hpp"
#include "features/rate_limit/shared_limits.hpp"
#include "features/rate_limit/zone_totals.hpp"
#include "sluice/exchange.hpp"
#include "sluice/text.hpp"

namespace sluice::features::rate_limit {

// Who a count is for.
struct Subject {
  std::string_view text;
  bool is_address = false;  // standing in for an empty key, and kept apart from a key that reads the same
};

// A `rate_limit_zone`.
struct Zone {
  enum class OnError { local, allow, deny };
  enum class OnEmpty { address, skip, deny };

  Zone(const Directive& directive, Loader& loader);

  std::string_view algorithm_name() const;
  std::string_view render_key(Exchange& exchange) const;
  // An IPv6 address becomes its network; any other text stays as it is.
  std::string_view grouped(std::string_view text, Arena& arena) const;

  const Directive* source;
  std::string name;
  Template key;
  const Variable* binary_address;
  std::optional<Template> cost;
  Policy policy;
  bool is_local = false;
  bool shadow = false;
  bool key_is_secret = false;
  OnError on_error = OnError::local;
  OnEmpty on_empty = OnEmpty::address;
  int ipv6_prefix = 64;
  std::size_t local_bytes = 32 * 1024 * 1024;
  std::shared_ptr<ZoneTotals> totals;
};

// Where a zone's counts are kept. A zone has one for each Redis that its locations use.
struct Ledger {
  Ledger(const Zone& counted, const std::optional<RedisHandle>& redis, Loader& loader);

  std::string_view storage_key(const Subject& subject, Exchange& exchange) const;

  const Zone& zone;
  std::string redis_name;
  std::optional<PerWorker<SharedLimits>> shared;
  std::shared_ptr<LocalStore> local;  // the store, or else what stands in for Redis
  std::string key_start;
  bool decided_with_others = false;
};

}  // namespace sluice::features::rate_limit
