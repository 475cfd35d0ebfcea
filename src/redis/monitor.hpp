#pragma once

#include <optional>
#include <vector>

#include "redis/deployment.hpp"
#include "redis/link.hpp"
#include "redis/server_info.hpp"

namespace sluice::redis {

// What others say of a server's being the primary.
struct Standing {
  enum class Verdict { confirmed, unconfirmed, denied };

  Verdict verdict = Verdict::confirmed;
  std::int64_t promotable_replicas = 0;  // which it may have stopped feeding
};
using AskStanding = std::function<Task<Standing>()>;

// Asks one server about itself every second, raises alerts, and says how many replicas a write must reach.
//
// A replica that has gone may have been promoted. So the number falls only after `replica_timeout`, and only when the
// sentinels, or the rest of the cluster, confirm that this server is still the primary. It takes ten times as long
// if they could still promote that replica.
class Monitor {
 public:
  Monitor(Loop& loop, const Deployment& deployment, Link& link, Open open, AskStanding ask_standing);

  // Whether what it knows came over the link's present connection.
  bool is_current() const { return probed_connection_ == link_.connection(); }
  // Ends after the next probe, whether or not that succeeds.
  Task<> refresh();

  const ServerInfo& info() const { return info_; }
  std::int64_t replicas_to_await() const { return replicas_; }
  // False while a write could not be made safe soon: a failover is under way, or a replica is overdue.
  bool is_trusted() const { return is_trusted_ && !is_short_; }
  // Changes when another server, or the same one in another role, answers.
  std::uint64_t epoch() const { return epoch_; }

 private:
  void start_probe();
  Task<> probe();
  Task<std::optional<ServerInfo>> ask_without_info();
  Task<> count_replicas();
  void raise_alerts() const;

  Loop& loop_;
  const Deployment& deployment_;
  Link& link_;
  Open open_;
  AskStanding ask_standing_;
  std::optional<Link> spare_link_;
  ServerInfo info_;
  std::uint64_t probed_connection_ = 0;
  std::uint64_t epoch_ = 0;
  std::int64_t replicas_ = 0;
  Instant last_saw_them_all_;
  bool is_trusted_ = false;
  bool is_short_ = false;
  std::vector<Completion<bool>> waiters_;
  Deferred wake_waiters_;
  Timer next_probe_;
  Task<> probe_;
};

}  // namespace sluice::redis
