#pragma once

#include <algorithm>
#include <deque>

#include "redis/group_commit.hpp"

namespace sluice::redis {

// One worker's connections to one server, used in round-robin order.
class Pool {
 public:
  Pool(Loop& loop, const Deployment& deployment, Connector connector, std::string subject,
       QueryPrimaryStatus query_primary_status);

  bool available() const { return std::ranges::any_of(connections_, &Connection::available); }
  const std::string& failure() const { return connections_.front().failure(); }
  // `asking` sends Cluster's ASKING just ahead of the command.
  Task<RedisResult> call(const RedisWords& command, Durability* durability = nullptr, bool asking = false);
  Task<std::uint64_t> memory_limit();
  void reconnect();

 private:
  // A separate connection for durable writes, so that their waits do not delay other calls.
  struct DurableConnection {
    DurableConnection(Pool& pool, Duration timeout);

    Connection connection;
    GroupCommit commit;
    std::uint64_t epoch;
  };

  std::deque<Connection> make_connections() const;
  Task<RedisResult> call_durably(const RedisWords& command, Durability& durability, bool asking);

  Loop& loop_;
  const Deployment& deployment_;
  Connector connector_;
  std::string subject_;
  std::deque<Connection> connections_;
  std::size_t turn_ = 0;
  Monitor monitor_;
  std::optional<DurableConnection> durable_;
};

}  // namespace sluice::redis
