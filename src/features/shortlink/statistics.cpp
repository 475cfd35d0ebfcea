#include "features/shortlink/statistics.hpp"

#include <nlohmann/json.hpp>

#include "sluice/base/json.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice::features::shortlink {
namespace {

using Json = nlohmann::json;

Json describe_visits(RedisValue stored, const std::string& code) {
  Json visits = Json::array();
  for (std::size_t i = 0; i < stored.size(); ++i) {
    const Visit visit = Visit::decode(stored[i].text());
    visits.push_back({{"code", code},
                      {"ip", visit.address},
                      {"ua", visit.user_agent},
                      {"time", visit.time},
                      {"country", visit.country},
                      {"referrer", visit.referrer}});
  }
  return visits;
}

// Adds the counts by hour, country and referrer to `into`, and returns the totals.
Usage read_counts(RedisValue fields, Json& into) {
  Usage usage;
  for (const char* name : {"hourly", "regions", "referrers"}) into[name] = Json::object();
  for (std::size_t i = 0; i + 1 < fields.size(); i += 2) {
    const std::string_view field = fields[i].text();
    const std::int64_t count = parse_integer(fields[i + 1].text()).value_or(0);
    if (field == "clicks") usage.clicks = count;
    if (field == "bots") usage.bot_clicks = count;
    if (field == "visits") usage.visits = count;
    if (field.size() > 2 && field[1] == ':' && field[0] != 't')
      into[field[0] == 'h'   ? "hourly"
           : field[0] == 'c' ? "regions"
                             : "referrers"][std::string{field.substr(2)}] = count;
  }
  return usage;
}

// Lists each of the link's present targets once, if it has several.
Json describe_targets(const Link& link, RedisValue fields) {
  std::vector<std::string_view> urls;
  for (const Rule& rule : link.rules) urls.push_back(rule.url);
  for (const Variant& variant : link.variants) urls.push_back(variant.url);
  if (!link.rules.empty() && link.variants.empty()) urls.push_back(link.url);
  StringMap<std::int64_t> counts;
  for (std::size_t i = 0; i + 1 < fields.size(); i += 2) {
    if (fields[i].text().starts_with("t:"))
      counts.emplace(fields[i].text(), parse_integer(fields[i + 1].text()).value_or(0));
  }
  Json targets = Json::array();
  for (auto url = urls.begin(); url != urls.end(); ++url) {
    if (std::find(urls.begin(), url, *url) == url)
      targets.push_back({{"url", *url}, {"clicks", counts[target_field(*url)]}});
  }
  return targets;
}

}  // namespace

std::vector<std::string> other_codes(const Link& link) {
  std::vector<std::string> codes{std::string{code_of(link.stored_name)}};
  for (const std::string& alias : link.aliases) codes.emplace_back(code_of(alias));
  std::erase(codes, code_of(link.name()));
  return codes;
}

Json describe(const Link& link, const Usage& usage, const std::string& short_url) {
  constexpr const char* states[] = {"active", "not_started", "expired"};
  const Link::State state = link.state(unix_time());
  return {
      {"id", link.name()},
      {"version", link.version()},
      {"short_code", code_of(link.name())},
      {"domain", domain_of(link.name()).empty() ? Json{} : Json(domain_of(link.name()))},
      {"short_url", short_url},
      {"aliases", other_codes(link)},
      {"rules", link.rules},
      {"variants", link.variants},
      {"fallback_url", link.fallback_url.empty() ? Json{} : Json(link.fallback_url)},
      {"has_password", !link.password_hash.empty()},
      {"long_url", link.url},
      {"title", link.title},
      {"tags", link.tags},
      {"created_at", link.created_at()},
      {"starts_at", unless_zero(link.starts_at)},
      {"expires_at", unless_zero(link.expires_at)},
      {"max_visits", unless_zero(link.max_visits)},
      {"status", link.status},
      {"forward_query", link.forward_query},
      {"state", state == Link::State::active && usage.has_used_up(link) ? "used_up" : states[static_cast<int>(state)]},
      {"clicks", usage.clicks},
      {"bot_clicks", usage.bot_clicks}};
}

Task<Verdict> handle_statistics(std::string code, Audience audience, std::int64_t visit_count,
                                const LinkLocation& location, Exchange& exchange) {
  LinkStore& store = location.service(exchange).store;
  const LinkLookup found = co_await store.load(code);
  if (!found.link) co_return exchange.fail(found.available ? link_not_found : errors::redis_unavailable);
  const Link& link = *found.link;
  RedisWords counts_command;
  counts_command.add("HGETALL").add(store.keys().statistics(link.stored_name));
  RedisWords visits_command;
  visits_command.add("LRANGE").add(store.keys().visits(link.stored_name)).add(0).add(visit_count - 1);
  const Task<RedisResult> reading_counts = store.redis().call(counts_command, counts_command[1]);
  RedisResult visits{nullptr};
  if (audience != Audience::anyone) visits = co_await store.redis().call(visits_command, visits_command[1]);
  const RedisResult counts = co_await reading_counts;
  if (!counts.ok() || !visits.ok()) co_return exchange.fail(errors::redis_unavailable);

  Json data{{"recent_logs", describe_visits(visits.value(), std::string{code_of(link.name())})}};
  const Json described = describe(link, read_counts(counts.value(), data), location.short_url(link.name(), exchange));
  // Referrers are hidden from the public, because a referrer can be a private host.
  if (audience == Audience::anyone) data["referrers"] = Json::object();
  if (audience == Audience::admin) data.update(described);
  if (audience == Audience::admin) data["targets"] = describe_targets(link, counts.value());
  for (const char* name : {"short_code", "short_url", "long_url", "created_at", "clicks", "bot_clicks"})
    data[name] = described[name];
  const bool target_is_guarded =
      link.max_visits != 0 || !link.password_hash.empty() || link.state(unix_time()) != Link::State::active;
  if (target_is_guarded && audience != Audience::admin) data["long_url"] = nullptr;
  exchange.response.headers.set("Cache-Control", "no-store");
  co_return exchange.respond_data(data);
}

}  // namespace sluice::features::shortlink
