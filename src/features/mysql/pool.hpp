#pragma once

#include <list>

#include "features/mysql/connection.hpp"

namespace sluice::features::mysql {

// One worker's connections to one database. Queries take them in the order of asking.
class Pool {
 public:
  Pool(Loop& loop, std::shared_ptr<const Settings> settings)
      : loop_(loop), settings_(std::move(settings)), serving_(loop, [this] { serve_waiters(); }) {}

  Task<Result> run(const Query& query);

 private:
  class Loan;

  void serve_waiters();
  Task<> open();

  Loop& loop_;
  std::shared_ptr<const Settings> settings_;
  std::vector<std::unique_ptr<Connection>> idle_;
  std::size_t lent_ = 0;
  std::list<Loan*> waiters_;
  std::string last_failure_;
  Instant quiet_until_;
  Deferred serving_;
  std::list<Task<>> openings_;
};

}  // namespace sluice::features::mysql
