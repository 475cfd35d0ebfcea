#pragma once

#include <optional>
#include <vector>

#include "features/rate_limit/decision.hpp"
#include "sluice/base/log.hpp"
#include "sluice/pipeline/handler.hpp"

namespace sluice::features::rate_limit {

enum class LimitKind { requests, connections };

// One `limit_req` or `limit_conn` directive.
struct NginxLimit {
  const ZoneStorage* storage = nullptr;
  Policy policy;
  std::optional<std::int64_t> undelayed;  // This many excess requests pass at once. It is absent if none is delayed.
};

// Enforces all of a location's limits of one kind. As in nginx, a request meets them once, however it is redirected.
class NginxLimitHandler final : public Handler {
 public:
  struct Rules {
    LimitKind kind;
    bool is_dry_run = false;
    int status = 503;
    Level level = Level::error;
  };

  NginxLimitHandler(std::vector<NginxLimit> limits, Rules rules) : limits_(std::move(limits)), rules_(rules) {}
  Step run(Exchange& exchange) const override;
  Step predict(Exchange& exchange) const override;

 private:
  Step conclude(const Decision& decision, Exchange& exchange) const;
  Verdict reject(const Charge& charge, Exchange& exchange) const;
  Duration delay_for(const Charge& charge) const;

  std::vector<NginxLimit> limits_;
  Rules rules_;
};

// The value of $limit_req_status or $limit_conn_status.
Value limit_status(LimitKind kind, const Exchange& exchange);

void refund_nginx_limits(Exchange& exchange);

}  // namespace sluice::features::rate_limit
