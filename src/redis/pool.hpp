#pragma once

#include <algorithm>
#include <deque>

#include "redis/group_commit.hpp"

namespace sluice::redis {

// One worker's connections to one server, which take turns.
class Pool {
 public:
  Pool(Loop& loop, const Deployment& deployment, Open open, std::string subject, AskStanding ask_standing);

  bool available() const { return std::ranges::any_of(links_, &Link::available); }
  const std::string& failure() const { return links_.front().failure(); }
  // `asking` sends Cluster's ASKING just ahead of the command.
  Task<RedisResult> call(const RedisWords& command, Durability* durability = nullptr, bool asking = false);
  Task<std::uint64_t> memory_limit();
  void reconnect();

 private:
  // A connection on which writes wait, so that other calls do not.
  struct DurableLink {
    DurableLink(Pool& pool, Duration timeout);

    Link link;
    GroupCommit commit;
    std::uint64_t epoch;
  };

  std::deque<Link> make_links() const;
  Task<RedisResult> call_durably(const RedisWords& command, Durability& durability, bool asking);

  Loop& loop_;
  const Deployment& deployment_;
  Open open_;
  std::string subject_;
  std::deque<Link> links_;
  std::size_t turn_ = 0;
  Monitor monitor_;
  std::optional<DurableLink> durable_;
};

}  // namespace sluice::redis
