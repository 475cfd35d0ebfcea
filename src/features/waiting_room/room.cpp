#include "features/waiting_room/room.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "sluice/pipeline/feature.hpp"

namespace sluice::features::waiting_room {
namespace {

constexpr std::size_t largest_page = 1024 * 1024;

constexpr Metric joins_metric{"sluice_waiting_room_joins_total", "room_joins",
                              "Tickets that this gateway has handed out."};
constexpr Metric requests_metric{"sluice_waiting_room_requests_total", "room_requests",
                                 "Requests that a room passed or held back."};
constexpr Metric inside_metric{"sluice_waiting_room_inside", "", "Visitors who have a place, over the fleet.",
                               Metric::Kind::gauge};
constexpr Metric waiting_metric{"sluice_waiting_room_waiting", "", "Visitors who are waiting, over the fleet.",
                                Metric::Kind::gauge};

// A room must be in its sale's Redis. Any other room is in that of the first block that uses it.
RedisHandle redis_of(const RoomSettings& settings, const Options& options, Loader& loader) {
  if (const Argument* name = options.find("redis")) return redis_named(loader, *name);
  const Directive* block = nullptr;
  for (const Directive* user : loader.everywhere(settings.sale.empty() ? "waiting_room" : "seckill_token")) {
    const auto names_it = [&](const Argument& word) {
      return word == (settings.sale.empty() ? settings.name : "sale=" + settings.sale);
    };
    if (std::ranges::any_of(user->args, names_it)) return redis_for(loader, *user->parent);
    if (!block && !settings.sale.empty()) block = user->parent;
  }
  if (!block && !settings.sale.empty())
    options.required("sale").fail(R"("sale=" needs a location with "seckill_token")", "seckill_token");
  return redis_for(loader, block ? *block : loader.http());
}

}  // namespace

Room::Room(const Directive& directive, Loader& loader)
    : source(&directive), limits(loader.providers<LimitZones>().front()) {
  const Options options{directive,
                        1,
                        {"active=", "admit=", "session=", "grace=", "opens=", "sale=", "key=", "page=", "on_error=",
                         "join_limit=", "max_waiting=", "claim_within=", "redis="}};
  settings = {directive[0], options};
  cookie_name = "sluice_room_" + settings.name;
  if (const Argument* given = options.find("key")) {
    key = loader.compile_exact(*given, source::decision | source::reply);
    if (key->constant()) given->fail_expecting("a variable that tells visitors apart, such as $jwt_claim_sub");
  }
  if (const Argument* given = options.find("page")) page = {loader.read_file(*given, largest_page), *given};
  if (const Argument* given = options.find("on_error")) allows_on_error = given->one_of({"deny", "allow"}) == 1;
  if (const Argument* given = options.find("join_limit")) join_zone = *given;

  Metrics& metrics = loader.metrics();
  const Labels labels{{"room", settings.name}};
  joins = metrics.series(joins_metric, labels);
  passed = metrics.series(requests_metric, {labels[0], {"result", "passed"}});
  held_back = metrics.series(requests_metric, {labels[0], {"result", "held_back"}});

  const RedisHandle redis = redis_of(settings, options, loader);
  // The view is found by the Redis's name, so that a reload during an outage keeps it whatever else changes.
  const auto shared =
      loader.shared<RoomClient::Shared>(fmt::format("{} {} {}", redis.name, settings.name, settings.sale), [&] {
        return std::make_shared<RoomClient::Shared>(metrics.series(inside_metric, labels),
                                                    metrics.series(waiting_metric, labels));
      });
  client = loader.per_worker<RoomClient>(
      redis.identity + ' ' + settings.text(), [connection = redis.client, own = settings, shared](Worker& worker) {
        return std::make_shared<RoomClient>(worker.loop(), worker.share(connection), own, shared);
      });
}

}  // namespace sluice::features::waiting_room
