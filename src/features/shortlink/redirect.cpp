#include "features/shortlink/redirect.hpp"

#include <ctime>
#include <random>

#include <nlohmann/json.hpp>

#include "features/shortlink/password.hpp"
#include "features/shortlink/target_url.hpp"
#include "features/shortlink/user_agent.hpp"
#include "features/shortlink/visitor_page.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/http/url.hpp"
#include "sluice/pipeline/fields.hpp"
#include "sluice/pipeline/trace.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr Error expired{410, "link_expired", "this link has expired"};
constexpr Error used_up{410, "link_used_up", "this link has been used up"};
constexpr Error browser_required{403, "browser_required",
                                 "this link can be opened only a few times, so open it in a browser"};

std::string_view user_agent_of(const Exchange& exchange) {
  return exchange.request.headers.find("User-Agent").value_or("");
}

bool is_prefetch(const Headers& headers) {
  return headers.find("Sec-Purpose").value_or(headers.find("Purpose").value_or("")).starts_with("prefetch");
}

constexpr Error password_required{403, "password_required", "this link needs a password"};
constexpr Error wrong_password{403, "wrong_password", "that is not the password"};
constexpr Error too_many_guesses{429, "too_many_guesses", "too many passwords have been tried; wait a minute"};
constexpr std::int64_t most_guesses_a_minute = 10;

IpAddress network_of(const IpAddress& address, int v4_bits, int v6_bits) {
  return address.masked(address.family == IpAddress::Family::v6 ? v6_bits : v4_bits);
}

std::string_view shown_address(LinkSettings::Addresses rule, Exchange& exchange) {
  if (rule == LinkSettings::Addresses::mask)
    return exchange.arena.keep(network_of(exchange.client.address, 24, 48).text());
  return rule == LinkSettings::Addresses::keep ? exchange.client.text : "";
}

std::string_view choose_target(const Link& link, std::string_view country, const Request& request) {
  thread_local std::minstd_rand random{std::random_device{}()};
  if (const Rule* rule = find_rule(link.rules, {request.headers, request.args, country})) return rule->url;
  return link.variants.empty() ? link.url : draw_variant(link.variants, random()).url;
}

// A visitor's query is not added to an app's URL, where it could fill in a message or its recipients.
void add_location(const Link& link, std::string_view target, Exchange& exchange) {
  const bool forwards = link.forward_query && !exchange.request.args.empty() && UrlParts::of(target);
  exchange.response.headers.add("Location", forwards ? exchange.arena.keep(with_query(target, exchange.request.args))
                                                     : exchange.arena.keep(target));
}

Verdict refuse_or_fall_back(const Link& link, const Error& cause, Exchange& exchange) {
  if (link.fallback_url.empty()) return exchange.fail(cause);
  add_location(link, link.fallback_url, exchange);
  return exchange.respond(exchange.request.is_get_or_head() ? 302 : 303, "");
}

}  // namespace

Step Redirect::run(Exchange& exchange) const {
  if (!exchange.request.is_get_or_head() && exchange.request.method != "POST")
    return exchange.refuse_method("GET, HEAD");
  exchange.response.headers.set("Cache-Control", "private, no-store");
  const std::string_view code = code_.render(exchange);
  // A code must not name another domain's link.
  if (code.find('@') != std::string_view::npos) return exchange.fail(link_not_found);
  LinkStore& store = location_.service(exchange).store;
  if (location_.settings.has_domain(exchange.request.host)) {
    const LinkLookup* own = store.find_cached(location_.name_here(code, exchange));
    if (!own) return fetch_and_respond(code, exchange);
    if (!own->is_unknown()) return respond(*own, exchange);
  }
  const LinkLookup* cached = store.find_cached(code);
  return cached ? respond(*cached, exchange) : fetch_and_respond(code, exchange);
}

// A domain's own link comes before the one that all hosts share.
Task<Verdict> Redirect::fetch_and_respond(std::string_view code, Exchange& exchange) const {
  LinkStore& store = location_.service(exchange).store;
  const std::string name = location_.name_here(code, exchange);
  LinkLookup found = co_await traced_redis(exchange, "short link", store.fetch(name));
  if (name != code && (found.is_unknown() || (!found.available && store.was_unknown(name))))
    found = co_await store.fetch(code);
  const Verdict verdict = co_await respond(found, exchange);
  co_return verdict;
}

Step Redirect::respond(const LinkLookup& found, Exchange& exchange) const {
  if (!found.available) return exchange.fail(errors::redis_unavailable);
  const bool is_guarded = found.link && (found.link->max_visits != 0 || !found.link->password_hash.empty());
  if (!is_guarded && !exchange.request.is_get_or_head()) return exchange.refuse_method("GET, HEAD");
  const Link::State state = found.link ? found.link->state(unix_time()) : Link::State::not_started;
  if (state == Link::State::not_started) return exchange.fail(link_not_found);
  if (state == Link::State::expired || found.used_up)
    return refuse_or_fall_back(*found.link, state == Link::State::expired ? expired : used_up, exchange);
  return is_guarded ? Step{respond_guarded(found.link, exchange)} : Step{send_redirect(*found.link, exchange)};
}

// A try is counted before it is checked, so that parallel guesses gain nothing.
Task<std::optional<Error>> Redirect::check_password(const Link& link, Exchange& exchange) const {
  static const RedisScript count_guess{
#include "features/shortlink/count_guess.lua.inc"
  };
  if (exchange.request.is_get_or_head()) co_return password_required;
  const std::optional<Error> error = co_await exchange.body.load();
  if (error) co_return error;
  const std::string password = Fields{read_fields(exchange)}.text("password", longest_target).value_or("");
  if (password.empty()) co_return password_required;

  LinkStore& store = location_.service(exchange).store;
  const std::string guesser = hmac_sha256(link.password_hash, network_of(exchange.client.address, 32, 64).text());
  const RedisWords keys{store.keys().guesses(to_hex(guesser))};
  const RedisWords one_more{"1"};
  const RedisResult tries = co_await store.redis().run(count_guess, keys, one_more);
  if (!tries.ok()) co_return errors::redis_unavailable;
  if (tries.value().integer() > most_guesses_a_minute) co_return too_many_guesses;
  const Task<bool> checking = password_matches(exchange.worker->loop(), password, link.password_hash);
  const bool matches = co_await checking;
  if (!matches) co_return wrong_password;
  const RedisWords one_fewer{"-1"};
  co_await store.redis().run(count_guess, keys, one_fewer);
  co_return std::nullopt;
}

// Only a person may follow a link that has a visit limit. A chat app's preview would otherwise use up a one-time link,
// or learn its target. Whoever posts the page's form is a person.
Task<Verdict> Redirect::respond_guarded(std::shared_ptr<const Link> link, Exchange& exchange) const {
  const Request& request = exchange.request;
  std::optional<Error> refusal;
  if (!link->password_hash.empty()) {
    refusal = co_await check_password(*link, exchange);
  } else if (request.is_head() || is_prefetch(request.headers) ||
             (request.method == "GET" && is_bot(user_agent_of(exchange)))) {
    refusal = browser_required;
  }
  if (refusal && refusal->status != 403 && refusal->status != 429) co_return exchange.fail(*refusal);

  if (link->max_visits != 0) {
    const LinkStore::Result result =
        co_await traced_redis(exchange, "short link", location_.service(exchange).store.use_visit(link, !refusal));
    if (result == LinkStore::Result::refused) co_return refuse_or_fall_back(*link, used_up, exchange);
    if (result != LinkStore::Result::done)
      co_return exchange.fail(result == LinkStore::Result::missing ? link_not_found : errors::redis_unavailable);
  }
  if (!refusal) co_return send_redirect(*link, exchange);
  if (request.method == "GET" && !is_prefetch(request.headers) && is_bot(user_agent_of(exchange)))
    record(*link, "", "", false, exchange);
  co_return refuse_with_form(*refusal, !link->password_hash.empty(), exchange);
}

Verdict Redirect::send_redirect(const Link& link, Exchange& exchange) const {
  const bool is_posted = !exchange.request.is_get_or_head();
  const bool has_several_targets = !link.rules.empty() || !link.variants.empty();
  const std::string_view country = geoip_ ? geoip_->country_of(exchange.client.address) : "";
  const std::string_view target = has_several_targets ? choose_target(link, country, exchange.request) : link.url;
  if (!exchange.request.is_head())
    record(link, has_several_targets ? target : "", country, is_posted || !is_bot(user_agent_of(exchange)), exchange);
  add_location(link, target, exchange);
  // Without max-age, a browser would cache a permanent redirect forever and never see an edit.
  const bool is_cacheable = (link.status == 301 || link.status == 308) && link.max_visits == 0 &&
                            link.expires_at == 0 && !link.has_conditions();
  if (is_cacheable) exchange.response.headers.set("Cache-Control", "private, max-age=90");
  // Any other status could have the browser post the password on to the target.
  return exchange.respond(is_posted ? 303 : link.status, "");
}

void Redirect::record(const Link& link, std::string_view target, std::string_view country, bool is_person,
                      Exchange& exchange) const {
  LinkService& service = location_.service(exchange);
  if (!is_person) {
    service.shared->bot_clicks->add();
    return service.recorder->add(link, nullptr);
  }
  const std::string referrer = referrer_host(exchange.request.headers.find("Referer").value_or(""));
  const Visit visit{std::time(nullptr),
                    shown_address(location_.settings.addresses, exchange),
                    country,
                    referrer,
                    user_agent_of(exchange),
                    target};
  service.shared->clicks->add();
  service.recorder->add(link, &visit);
  if (!location_.settings.events) return;
  exchange.local(*location_.settings.events)
      .add(LinkEvents::Kind::clicked, {{"id", link.name()},
                                       {"time", visit.time},
                                       {"url", target.empty() ? link.url : target},
                                       {"ip", visit.address},
                                       {"country", country},
                                       {"referrer", referrer},
                                       {"ua", visit.user_agent.substr(0, longest_user_agent)}});
}

}  // namespace sluice::features::shortlink
