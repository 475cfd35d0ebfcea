#pragma once

#include <optional>
#include <vector>

#include "features/admin/caller.hpp"
#include "sluice/pipeline/admin.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::admin {

inline constexpr std::string_view main_token_name = "admin";

struct TokenLookup {
  bool is_available = true;
  std::optional<Caller> caller;
};

// Asks Redis each time, so that a revoked token stops working at once on every gateway.
Task<TokenLookup> find_named_token(Redis& redis, std::string_view token);
std::vector<AdminRoute> token_routes(PerWorker<Redis> redis, const std::vector<std::string_view>& roles);

}  // namespace sluice::features::admin
