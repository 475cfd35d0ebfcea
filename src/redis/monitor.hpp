#pragma once

#include <optional>
#include <vector>

#include "redis/connection.hpp"
#include "redis/deployment.hpp"
#include "redis/server_info.hpp"

namespace sluice::redis {

// Whether the sentinels or the other Cluster nodes regard a server as the primary.
struct PrimaryStatus {
  enum class Verdict { confirmed, unconfirmed, denied };

  Verdict verdict = Verdict::confirmed;
  // This count includes replicas that the server may no longer be feeding.
  std::int64_t promotable_replicas = 0;
};
using QueryPrimaryStatus = std::function<Task<PrimaryStatus>()>;

// Probes one server every second, raises alerts, and decides how many replicas a write must reach.
//
// A missing replica may have been promoted. So the number falls only after `replica_timeout`, and only when the
// sentinels or the rest of the cluster confirm that this server is still the primary. The wait is ten times as long if
// they could still promote that replica.
class Monitor {
 public:
  Monitor(Loop& loop, const Deployment& deployment, Connection& connection, Connector connector,
          QueryPrimaryStatus query_primary_status);

  // Returns true if the last successful probe used the connection's current socket.
  bool is_current() const { return probed_generation_ == connection_.generation(); }
  // Waits for the next probe to end, whether or not it succeeds.
  Task<> refresh();

  const ServerInfo& info() const { return info_; }
  std::int64_t replicas_to_await() const { return replicas_; }
  // Returns false while writes cannot be made durable, because a failover is under way or a replica is overdue.
  bool is_trusted() const { return is_trusted_ && !lacks_replicas_; }
  // The epoch changes when a different server answers, or when the server's role changes.
  std::uint64_t epoch() const { return epoch_; }

 private:
  void start_probe();
  Task<> probe();
  Task<std::optional<ServerInfo>> ask_without_info();
  Task<> count_replicas();
  void raise_alerts() const;

  Loop& loop_;
  const Deployment& deployment_;
  Connection& connection_;
  Connector connector_;
  QueryPrimaryStatus query_primary_status_;
  std::optional<Connection> wait_connection_;
  ServerInfo info_;
  std::uint64_t probed_generation_ = 0;
  std::uint64_t epoch_ = 0;
  std::int64_t replicas_ = 0;
  Instant all_replicas_seen_at_;
  bool is_trusted_ = false;
  bool lacks_replicas_ = false;
  std::vector<Completion<bool>> waiters_;
  Deferred wake_waiters_;
  Timer next_probe_;
  Task<> probe_;
};

}  // namespace sluice::redis
