#pragma once

#include <optional>
#include <string>

#include "features/rate_limit/key_spelling.hpp"
#include "features/rate_limit/local_store.hpp"
#include "features/rate_limit/migration.hpp"
#include "features/rate_limit/shared_limits.hpp"
#include "features/rate_limit/zone_totals.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::rate_limit {

// A `rate_limit_zone`.
struct Zone {
  enum class OnError { local, allow, deny };
  enum class OnEmpty { address, skip, deny };

  Zone(const Directive& directive, Loader& loader);

  std::string_view algorithm_name() const;
  Sources sources() const { return key.sources() | (cost ? cost->sources() : 0); }
  bool needs_identity() const;
  // Whether its key or cost reads a variable that a script has yet to fill.
  bool awaits_script(const Exchange& exchange) const;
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
  KeySpelling spelling;
  bool hides_keys = false;
  std::optional<Argument> redis_name;
  OnError on_error = OnError::local;
  OnEmpty on_empty = OnEmpty::address;
  int ipv6_prefix = 64;
  std::size_t local_bytes = 32 * 1024 * 1024;
  std::shared_ptr<ZoneTotals> totals;
};

// Where a zone's counts are kept.
struct Ledger {
  Ledger(const Zone& counted, const std::optional<RedisHandle>& redis, Loader& loader);

  std::string_view storage_key(const Subject& subject, Exchange& exchange) const;

  const Zone& zone;
  std::string redis_name;
  std::optional<PerWorker<SharedLimits>> shared;
  std::shared_ptr<LocalStore> local;  // the store, or else what stands in for Redis
  std::string key_start;
  std::optional<PerWorker<Migration>> migration;
  bool decided_with_others = false;
  bool decided_in_steps = false;  // with zones of another Redis, or of another stage
};

}  // namespace sluice::features::rate_limit
