#include "features/admin/fleet_reporter.hpp"

#include "features/admin/keys.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/text.hpp"
#include "sluice/net/deadline.hpp"

namespace sluice::features::admin {
namespace {

using Json = nlohmann::json;

// An absent Redis must not hold up the end of the process for longer than this.
constexpr Duration longest_last_report{300};

// The time is Redis's, so that gateways whose clocks differ agree on who has gone silent.
Task<> write_report(Redis& redis, Json report, Traffic& traffic) {
  const std::string id = report.at("id");
  const std::string fleet = admin_key(redis, "fleet");
  const RedisWords ask_time{"TIME"};
  const RedisResult time = co_await redis.call(ask_time, fleet);
  if (!time.ok()) co_return;
  report["reported_at"] = parse_integer(time.value()[0].text()).value_or(0);

  const std::string lifetime = std::to_string(history_seconds + 3600);
  std::vector<Task<RedisResult>> writes;
  writes.push_back(send(redis, {"HSET", fleet, id, json_text(report)}));
  writes.push_back(send(redis, {"EXPIRE", fleet, lifetime}));
  for (const auto& [minute, counts] : traffic.take_minutes()) {
    for (const std::string& key : {traffic_key(redis, id, minute), traffic_key(redis, "", minute)}) {
      for (std::size_t i = 0; i < counts.size(); ++i) {
        if (counts[i] > 0)
          writes.push_back(send(redis, {"HINCRBY", key, fmt::format("{} {}", minute, i), std::to_string(counts[i])}));
      }
      writes.push_back(send(redis, {"EXPIRE", key, lifetime}));
    }
  }
  for (const Task<RedisResult>& write : writes) co_await write;
}

Task<> report_stop(Loop& loop, std::shared_ptr<Redis> redis, Json report,
                   std::shared_ptr<FleetReporter::Shared> shared) {
  report["status"] = "stopped";
  shared->traffic.sample();
  const Task<> writing = write_report(*redis, std::move(report), shared->traffic);
  co_await with_deadline(loop, writing, Clock::now() + longest_last_report);
  // Redis's client must not be destroyed from inside its own reply.
  co_await sleep_for(loop, Duration{0});
}

}  // namespace

std::string traffic_key(const Redis& redis, std::string_view id, std::int64_t time) {
  return admin_key(redis, fmt::format("traffic:{}:{}", id, time / 3600));
}

FleetReporter::FleetReporter(Worker& worker, std::shared_ptr<Redis> redis, std::shared_ptr<const GatewayStatus> status,
                             std::shared_ptr<Shared> shared)
    : worker_(worker),
      loop_(worker.loop()),
      redis_(std::move(redis)),
      status_(std::move(status)),
      shared_(std::move(shared)),
      task_(run()) {}

FleetReporter::~FleetReporter() {
  const GatewayStatus* own = status_.get();
  if (!last_report_.is_null() && shared_->newest.compare_exchange_strong(own, nullptr))
    loop_.detach(report_stop(loop_, redis_, std::move(last_report_), shared_));
}

Task<> FleetReporter::run() {
  shared_->newest = status_.get();
  // The worker's other objects are not all made yet.
  co_await sleep_for(loop_, Duration{1});
  while (true) {
    co_await shared_->job.wait_for_turn(loop_, report_interval);
    if (shared_->newest != status_.get()) co_return;
    shared_->traffic.sample();
    last_report_ = status_->report(worker_);
    last_report_.update(shared_->traffic.describe());
    const Task<> writing = write_report(*redis_, last_report_, shared_->traffic);
    co_await writing;
  }
}

}  // namespace sluice::features::admin
