#include "features/admin/fleet_routes.hpp"

#include "features/admin/fleet_summary.hpp"
#include "features/admin/keys.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/net/deadline.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::admin {
namespace {

using Json = nlohmann::json;

// The console must show this gateway's own health even while Redis hangs.
constexpr Duration longest_wait{1500};

Task<std::optional<std::map<std::string, Json>>> read_reports(Redis& redis) {
  const std::string key = admin_key(redis, "fleet");
  const RedisWords ask_time{"TIME"};
  const Task<RedisResult> reading = send(redis, {"HVALS", key});
  const RedisResult time = co_await redis.call(ask_time, key);
  const RedisResult stored = co_await reading;
  if (!time.ok() || !stored.ok()) co_return std::nullopt;

  std::map<std::string, Json> reports;
  std::vector<Task<RedisResult>> removals;
  for (std::size_t i = 0; i < stored.value().size(); ++i) {
    Json report = Json::parse(stored.value()[i].text());
    const std::string id = report.at("id");
    report["age"] = parse_integer(time.value()[0].text()).value_or(0) - report.at("reported_at").get<std::int64_t>();
    if (report["age"] > history_seconds) {
      removals.push_back(send(redis, {"HDEL", key, id}));
    } else {
      reports.emplace(id, std::move(report));
    }
  }
  for (const Task<RedisResult>& removal : removals) co_await removal;
  co_return reports;
}

Task<Verdict> list(Redis& redis, const GatewayStatus& status, Traffic& traffic, Exchange& exchange) {
  const auto reading = read_reports(redis);
  const bool is_in_time = co_await with_deadline(exchange.worker->loop(), reading, Clock::now() + longest_wait);
  auto reports = is_in_time ? reading.result() : std::nullopt;
  const bool is_whole = reports.has_value();
  if (!reports) reports.emplace();
  Json& own = (*reports)[status.id()] = status.report(*exchange.worker);
  own.update(traffic.describe());
  own["age"] = 0;

  Json all = Json::array();
  for (auto& entry : *reports) all.push_back(std::move(entry.second));
  Json summary = summarise_fleet(std::move(all));
  summary.update({{"is_whole", is_whole}, {"answered_by", status.id()}});
  co_return exchange.respond_data(summary);
}

Task<Verdict> read_history(Redis& redis, Exchange& exchange) {
  const std::string id = exchange.query("gateway").value_or("");
  const std::int64_t now = unix_time();
  std::vector<Task<RedisResult>> readings;
  for (std::int64_t time = now - history_seconds; time <= now; time += 3600)
    readings.push_back(send(redis, {"HGETALL", traffic_key(redis, id, time)}));

  std::map<std::int64_t, Outcomes> minutes;
  for (const Task<RedisResult>& reading : readings) {
    const RedisResult hour = co_await reading;
    if (!hour.ok()) co_return exchange.fail(errors::redis_unavailable);
    for (std::size_t i = 0; i + 1 < hour.value().size(); i += 2) {
      std::string_view field = hour.value()[i].text();
      const std::int64_t minute = parse_integer(take_until(field, ' ')).value_or(0);
      if (minute > now - history_seconds)
        minutes[minute].at(parse_integer<std::size_t>(field).value_or(0)) =
            parse_integer(hour.value()[i + 1].text()).value_or(0);
    }
  }
  Json described = Json::array();
  for (const auto& [minute, counts] : minutes) {
    Json& row = described.emplace_back(Json{{"time", minute}});
    for (std::size_t i = 0; i < counts.size(); ++i) row[outcome_names[i]] = counts[i];
  }
  co_return exchange.respond_data({{"now", now}, {"minutes", described}});
}

Task<Verdict> forget(Redis& redis, AdminCall& call) {
  const Task<RedisResult> removal = send(redis, {"HDEL", admin_key(redis, "fleet"), call.parameters[0]});
  const RedisResult result = co_await removal;
  if (!result.ok()) co_return call.exchange.fail(errors::redis_unavailable);
  if (result.value().integer() == 0) co_return call.exchange.fail({404, "gateway_not_found", "no gateway has this id"});
  co_return call.exchange.respond_data({{"forgotten", call.parameters[0]}});
}

}  // namespace

std::vector<AdminRoute> fleet_routes(PerWorker<Redis> redis, const GatewayStatus& status, Traffic& traffic) {
  return {
      {"GET",
       "status",
       {"getStatus", "This gateway's version, configuration, Redis and upstreams"},
       [&status](AdminCall& call) { return call.exchange.respond_data(status.report(*call.exchange.worker)); }},
      {"GET",
       "fleet",
       {"readFleet", "Every gateway, with the sums and the routes"},
       [redis, &status, &traffic](AdminCall& call) {
         return list(call.exchange.local(redis), status, traffic, call.exchange);
       }},
      {"GET",
       "fleet-history",
       {"readFleetHistory", "Requests by minute, for 24 hours", {{"gateway", "string", "An id; without it, the sum"}}},
       [redis](AdminCall& call) { return read_history(call.exchange.local(redis), call.exchange); }},
      {"DELETE",
       "fleet/{id}",
       {"forgetGateway", "Take a gateway off the list until it next reports"},
       [redis](AdminCall& call) { return forget(call.exchange.local(redis), call); }}};
}

}  // namespace sluice::features::admin
