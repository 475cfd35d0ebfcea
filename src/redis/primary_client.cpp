#include "redis/primary_client.hpp"

#include <nlohmann/json.hpp>

namespace sluice::redis {
namespace {

// Without this pause, every call would reconnect to a server that remains a replica.
constexpr Duration time_between_reconnects{500};

}  // namespace

PrimaryClient::PrimaryClient(Loop& loop, const std::shared_ptr<const Deployment>& deployment)
    : Client(loop, deployment),
      dialer_(loop, settings().addresses.front().server),
      sentinels_(make_sentinels()),
      pool_(
          loop, *deployment, [this] { return PrimaryClient::open_dedicated(); }, deployment->subject(),
          [this] { return query_primary_status(); }) {}

std::unique_ptr<Sentinels> PrimaryClient::make_sentinels() {
  if (settings().topology != Settings::Topology::sentinel) return nullptr;
  return std::make_unique<Sentinels>(loop(), deployment(), [this] { on_primary_changed(); });
}

void PrimaryClient::on_primary_changed() {
  ++primary_changes_;
  pool_.reconnect();
}

Task<PrimaryStatus> PrimaryClient::query_primary_status() {
  PrimaryStatus status;
  if (sentinels_) status = co_await sentinels_->query_primary_status();
  co_return status;
}

Task<ConnectResult> PrimaryClient::open_dedicated() {
  return sentinels_ ? sentinels_->open_primary() : open_connection(dialer_, settings(), settings().login);
}

Task<RedisResult> PrimaryClient::route(const RedisWords& command, std::string_view /*key*/, Durability* durability) {
  RedisResult result = co_await pool_.call(command, durability);
  if (!result.is_error("READONLY")) co_return result;
  // The server has been demoted. The sentinels or DNS may now lead to the new primary.
  if (const Instant now = Clock::now(); now >= quiet_until_) {
    quiet_until_ = now + time_between_reconnects;
    on_primary_changed();
  }
  result = co_await pool_.call(command, durability);
  co_return result;
}

void PrimaryClient::report(nlohmann::json& status) const {
  status["status"] = pool_.available() ? "up" : "down";
  status["topology"] = sentinels_ ? "sentinel" : "standalone";
  if (!pool_.available()) status["cause"] = pool_.failure();
}

}  // namespace sluice::redis
