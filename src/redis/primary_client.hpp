#pragma once

#include "redis/client.hpp"
#include "redis/pool.hpp"
#include "redis/sentinels.hpp"

namespace sluice::redis {

// The client for a single primary, which has a fixed address or is found through Sentinel.
class PrimaryClient final : public Client {
 public:
  PrimaryClient(Loop& loop, const std::shared_ptr<const Deployment>& deployment);

  std::vector<std::string> routing_key_per_primary() const override { return {""}; }
  int shard_of(std::string_view /*key*/) const override { return 0; }
  bool available(std::string_view /*key*/) const override { return pool_.available(); }
  Task<ConnectResult> open_dedicated() override;
  std::uint64_t primary_changes() const override { return primary_changes_; }
  Task<std::uint64_t> memory_limit(std::string_view /*key*/) override { return pool_.memory_limit(); }
  void report(nlohmann::json& status) const override;

 private:
  Task<RedisResult> route(const RedisWords& command, std::string_view key, Durability* durability) override;
  Task<PrimaryStatus> query_primary_status();
  void on_primary_changed();
  std::unique_ptr<Sentinels> make_sentinels();

  std::uint64_t primary_changes_ = 0;
  Dialer dialer_;
  std::unique_ptr<Sentinels> sentinels_;
  Pool pool_;
  Instant quiet_until_;
};

}  // namespace sluice::redis
