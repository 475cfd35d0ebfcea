#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "features/cache/cacheability.hpp"
#include "features/cache/lookup.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/pipeline/feature.hpp"
#include "sluice/pipeline/route_builder.hpp"
#include "sluice/pipeline/template.hpp"

namespace sluice::features::cache {

// The prefixes of nginx's directives for caching, as in `proxy_cache`.
inline constexpr std::string_view cached_protocols[] = {"proxy_", "fastcgi_", "uwsgi_"};

// The failures of the origin for which the configuration lets any expired entry stand in.
struct StaleCases {
  bool on_error = false;
  bool on_timeout = false;
  bool on_invalid_head = false;
  std::vector<int> on_statuses;
};

// What a location's `cache`, or its `proxy_cache` and the directives that go with that, ask of the cache.
struct Policy {
  const Directive* directive = nullptr;
  // With nginx's directives, the reply is cached as the upstream sent it, and the cache adds no X-Cache or ETag.
  bool is_nginx_style = false;
  Template key;
  bool key_is_secret = false;
  std::vector<const Variable*> scope_variables;  // Replies under one key are also kept apart by their values.
  std::optional<Argument> redis_name;
  Lifetimes lifetimes;
  Duration local_ttl = forever;
  bool key_separates_users = false;
  std::string ignored_cookies;

  FillRules fill_rules;
  Duration longest_wait{30'000};
  StaleCases stale_cases;
  bool updates_in_background = false;
  bool revalidates = true;
  bool converts_head = true;
  bool caches_post = false;
  std::uint64_t max_range_offset = 0;  // A miss for a range that starts before this fetches the whole body.
};

void declare_policy_directives(Registry& registry);
// Reports mistakes even in the lists that no route uses.
void check_policy_directives(const Loader& loader);

// The result is absent if the route caches nothing.
std::optional<Policy> read_policy(RouteBuilder& route);

}  // namespace sluice::features::cache
