#include "features/waiting_room/room_client.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "sluice/base/crypto.hpp"
#include "sluice/base/json.hpp"
#include "sluice/redis/sale_keys.hpp"

namespace sluice::features::waiting_room {
namespace {

using Json = nlohmann::json;

constexpr Duration sync_interval{100};
constexpr std::size_t most_joins_at_once = 512;
constexpr std::size_t most_refreshes_at_once = 65'536;
constexpr std::size_t joins_in_reply = 6;

// A place that is kept for a client whose cookie has not come back lasts this long, or for `grace` if that is longer.
constexpr Duration provisional_session{60'000};

// When Redis is full, only joining is refused.
const RedisScript& room_script(bool joins) {
  static constexpr std::string_view source =
      "local function open_presence(...)\n"
#include "features/waiting_room/presence.lua.inc"
      "end\nlocal function describe(...)\n"
#include "features/waiting_room/describe.lua.inc"
      "end\n"
#include "features/waiting_room/room.lua.inc"
      ;
  static const RedisScript scripts[] = {RedisScript{fmt::format("#!lua flags=allow-oom\n{}", source)},
                                        RedisScript{fmt::format("#!lua\n{}", source)}};
  return scripts[joins ? 1 : 0];
}

RedisWords keys_of(const RoomSettings& settings, const std::string& prefix) {
  const std::string start = fmt::format("{}room:1:{}:{}:", prefix, settings.name,
                                        sale_hash_tag(settings.sale.empty() ? settings.name : settings.sale));
  RedisWords keys;
  for (const char* end : {"state", "inside", "changes", "keys", "shoppers", "admissions", "scratch", "seen0", "seen1",
                          "seen2", "seen3", "seen4", "seen5"})
    keys.add(start + end);
  if (!settings.sale.empty())
    keys.add(sale_key_start(prefix, settings.sale) + "state").add(sale_key_start(prefix, settings.sale) + "places");
  return keys;
}

// The times that visitors are given include the time that their gateway may take to report them.
std::string json_of(const RoomSettings& settings) {
  const Duration session = settings.session + settings.report_interval() + view_lifetime;
  return json_text({{"active", settings.active},
                    {"admit", {settings.admit.count, settings.admit.window_ms}},
                    {"session", session.count()},
                    {"provisional", std::min(session, std::max(provisional_session, settings.grace)).count()},
                    {"grace", (settings.grace + view_lifetime).count()},
                    {"claim_within", settings.claim_within.count()},
                    {"opens_at", settings.opens_at},
                    {"max_waiting", settings.max_waiting},
                    {"handover", view_lifetime.count()}});
}

}  // namespace

RoomClient::RoomClient(Loop& loop, std::shared_ptr<Redis> redis, RoomSettings settings, std::shared_ptr<Shared> shared)
    : loop_(loop),
      redis_(std::move(redis)),
      settings_(std::move(settings)),
      shared_(std::move(shared)),
      keys_(keys_of(settings_, redis_->prefix())),
      settings_json_(json_of(settings_)),
      refreshes_(loop, most_refreshes_at_once,
                 [this](std::monostate, const auto& callers) { return send_refresh(callers.size()); }),
      joins_(loop, most_joins_at_once, [this](std::monostate, const auto& joins) { return send_joins(joins); }),
      sync_(keep_in_sync()) {}

Task<> RoomClient::keep_in_sync() {
  while (true) {
    co_await shared_->sync_job.wait_for_turn(loop_, sync_interval);
    bool goes_on = view().needs_sync(Clock::now());
    while (goes_on) {
      const bool is_synced = co_await refresh();
      goes_on = is_synced && view().has_backlog();
    }
  }
}

Task<bool> RoomClient::refresh() {
  if (is_failing()) co_return false;
  Pending<bool> done;
  refreshes_.add({}, {}, done);
  co_return co_await done;
}

Task<std::vector<bool>> RoomClient::send_refresh(std::size_t callers) {
  const Task<RedisResult> calling = call(Json::object(), nullptr);
  const RedisResult result = co_await calling;
  co_return std::vector<bool>(callers, result.ok());
}

Task<bool> RoomClient::change(Json changes) {
  Durability durability{.adds_data = false};
  Durability* const wanted = changes.empty() ? nullptr : &durability;
  Json request;
  request["changes"] = std::move(changes);
  const Task<RedisResult> calling = call(std::move(request), wanted);
  const RedisResult result = co_await calling;
  co_return result.ok() && durability.is_met;
}

Task<std::int64_t> RoomClient::join(Join join) {
  if (is_failing()) co_return redis_failed;
  Pending<std::int64_t> number;
  joins_.add({}, std::move(join), number);
  co_return co_await number;
}

// A ticket is handed out only once it is safe in Redis, or a failover could give its number to a second visitor.
Task<std::vector<std::int64_t>> RoomClient::send_joins(const std::vector<Join>& joins) {
  Json request;
  request["joins"] = joins.size();
  for (const Join& join : joins) {
    if (!join.key.empty()) request["keys"].push_back(Json::array({join.key, join.finished_number}));
  }
  Durability durability;
  const Task<RedisResult> calling = call(std::move(request), &durability);
  const RedisResult result = co_await calling;
  std::vector<std::int64_t> numbers(joins.size(), redis_failed);
  for (std::size_t i = 0; i < joins.size() && result.ok() && durability.is_met; ++i)
    numbers[i] = result.value()[joins_in_reply][i].integer();
  co_return numbers;
}

Task<RedisResult> RoomClient::call(Json request, Durability* durability) {
  const Instant sent = Clock::now();
  const bool joins = request.contains("joins");
  const Report report = view().take_report(sent, request.contains("changes"));
  request["id"] = report.room_id;
  request["cursor"] = report.cursor;
  request["wants_presence"] = report.wants_presence;
  request["polled"] = report.polled;
  request["active"] = report.active;
  request["provisional"] = report.provisional;
  request["left"] = report.left;
  const RedisWords arguments{settings_json_, json_text(request), to_hex(random_bytes(24))};
  const Task<RedisResult> running = durability ? redis_->run_durably(room_script(joins), keys_, arguments, *durability)
                                               : redis_->run(room_script(joins), keys_, arguments);
  RedisResult result = co_await running;
  if (result.ok()) {
    view().apply(result.value(), sent, Clock::now());
    co_return result;
  }
  view().put_back(report);
  if (!durability) failing_until_ = Clock::now() + sync_interval;
  // The client itself logs a Redis that does not answer.
  const bool is_refusal = result.outcome() == RedisResult::Outcome::replied || result.failure() == may_evict_failure;
  if (is_refusal && complaints_.allows())
    log(Level::error, "Redis refuses to run the waiting room \"{}\": {}", settings_.name, result.failure());
  co_return result;
}

}  // namespace sluice::features::waiting_room
