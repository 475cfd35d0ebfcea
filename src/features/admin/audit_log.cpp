#include "features/admin/audit_log.hpp"

#include <nlohmann/json.hpp>

#include "features/admin/keys.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/log.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::admin {
namespace {

using Json = nlohmann::json;

constexpr std::size_t most_waiting = 1000;
constexpr std::size_t largest_entry = 32 * 1024;
constexpr Duration retry_interval{500};

}  // namespace

AuditLog::~AuditLog() {
  for (const Entry& entry : waiting_) log(Level::warn, "a change may be missing from the audit log: {}", entry.text);
}

Task<> AuditLog::add(Json entry) {
  const std::int64_t now = unix_time<std::chrono::microseconds>();
  entry["time"] = now / 1'000'000;
  entry["id"] = std::to_string(now);
  if (json_text(entry).size() > largest_entry)
    entry.update({{"before", nullptr}, {"after", nullptr}, {"is_cut", true}});
  if (waiting_.size() == most_waiting) {
    log(Level::warn, "a change is missing from the audit log: {}", waiting_.front().text);
    waiting_.pop_front();
  }
  waiting_.push_back({now, json_text(entry)});
  if (!retrying_.running()) retrying_ = retry();
  co_await write_waiting();
}

// The log is a sorted set, so an entry that is sent twice is stored once.
Task<> AuditLog::write_waiting() {
  static const RedisScript script{
#include "features/admin/add_to_audit_log.lua.inc"
  };
  const std::int64_t newest = waiting_.back().microseconds;
  const RedisWords keys{admin_key(*redis_, "audit")};
  RedisWords arguments;
  for (const Entry& entry : waiting_) arguments.add(entry.microseconds).add(entry.text);
  const RedisResult result = co_await redis_->run(script, keys, arguments);
  if (result.ok()) std::erase_if(waiting_, [newest](const Entry& entry) { return entry.microseconds <= newest; });
}

Task<> AuditLog::retry() {
  while (!waiting_.empty()) {
    co_await sleep_for(loop_, retry_interval);
    if (!waiting_.empty()) co_await write_waiting();
  }
}

Task<Verdict> AuditLog::list(AdminCall& call) {
  const std::int64_t limit = query_integer(call.exchange, "limit", 1, 1000, 100);
  const std::int64_t before = query_integer(call.exchange, "cursor", 0, std::int64_t{1} << 53, std::int64_t{1} << 53);
  const Task<RedisResult> reading =
      send(*redis_, {"ZREVRANGEBYSCORE", admin_key(*redis_, "audit"), '(' + std::to_string(before), "0", "LIMIT", "0",
                     std::to_string(limit + 1)});
  const RedisResult stored = co_await reading;
  if (!stored.ok()) co_return call.exchange.fail(errors::redis_unavailable);
  Json entries = Json::array();
  for (std::size_t i = 0; i < stored.value().size() && std::ssize(entries) < limit; ++i)
    entries.push_back(Json::parse(stored.value()[i].text()));
  const Json cursor = stored.value().size() > entries.size() ? entries.back().at("id") : Json{};
  co_return call.exchange.respond_data({{"entries", entries}, {"next_cursor", cursor}});
}

}  // namespace sluice::features::admin
