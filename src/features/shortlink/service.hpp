#pragma once

#include <atomic>

#include "features/shortlink/code_source.hpp"
#include "features/shortlink/recorder.hpp"
#include "features/shortlink/store.hpp"
#include "sluice/net/periodic_job.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::shortlink {

// What the workers share of the links in one Redis.
struct Common {
  Common(Metrics& metrics, Duration keeps_expired_for);
  ~Common();

  void count_active(std::int64_t change);

  const Duration keeps_expired;
  const std::shared_ptr<Counter> clicks;
  const std::shared_ptr<Counter> bot_clicks;
  const std::shared_ptr<Counter> lost_clicks;
  const std::shared_ptr<Counter> created;
  const std::shared_ptr<Counter> active_gauge;
  std::atomic<std::int64_t> active{0};  // this Redis's part of the gauge
  PeriodicJob census_job;
};

// All that one worker keeps for the links in one Redis.
class Service {
 public:
  static PerWorker<Service> in(const RedisHandle& redis, Duration keeps_expired, Loader& loader);

  Service(Loop& loop, const std::shared_ptr<Redis>& redis, std::shared_ptr<NearCache> cache,
          std::shared_ptr<Common> shared);
  ~Service() { loop_.detach(Recorder::finish(recorder)); }

  const std::shared_ptr<Common> common;
  Store store;
  CodeSource codes;
  const std::shared_ptr<Recorder> recorder;

 private:
  Task<> keep_house();
  Task<std::optional<std::int64_t>> census(std::size_t partition);

  Loop& loop_;
  Task<> housekeeper_;
};

}  // namespace sluice::features::shortlink
