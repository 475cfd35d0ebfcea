#include "redis/primary_client.hpp"

#include <nlohmann/json.hpp>

namespace sluice::redis {
namespace {

// A server that stays a replica would otherwise be reconnected to for every call.
constexpr Duration time_between_moves{500};

}  // namespace

PrimaryClient::PrimaryClient(Loop& loop, const std::shared_ptr<const Deployment>& deployment)
    : Client(loop, deployment),
      dialer_(loop, settings().addresses.front().server),
      sentinels_(make_sentinels()),
      pool_(
          loop, *deployment, [this] { return PrimaryClient::open_apart(); }, deployment->subject(),
          [this] { return ask_standing(); }) {}

std::unique_ptr<Sentinels> PrimaryClient::make_sentinels() {
  if (settings().topology != Settings::Topology::sentinel) return nullptr;
  return std::make_unique<Sentinels>(loop(), deployment(), [this] { move(); });
}

void PrimaryClient::move() {
  ++moves_;
  pool_.reconnect();
}

Task<Standing> PrimaryClient::ask_standing() {
  Standing standing;
  if (sentinels_) standing = co_await sentinels_->ask_standing();
  co_return standing;
}

Task<Opened> PrimaryClient::open_apart() {
  return sentinels_ ? sentinels_->open_primary() : open_connection(dialer_, settings(), settings().login);
}

Task<RedisResult> PrimaryClient::route(const RedisWords& command, std::string_view /*key*/, Durability* durability) {
  RedisResult result = co_await pool_.call(command, durability);
  if (!result.is_error("READONLY")) co_return result;
  // The server has been demoted. The sentinels, or its name, may now lead to another.
  if (const Instant now = Clock::now(); now >= quiet_until_) {
    quiet_until_ = now + time_between_moves;
    move();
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
