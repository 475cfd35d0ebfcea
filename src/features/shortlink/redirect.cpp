#include "features/shortlink/redirect.hpp"

#include <ctime>

#include "features/shortlink/bots.hpp"
#include "features/shortlink/target.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr Error expired{410, "link_expired", "this link has expired"};
constexpr Error used_up{410, "link_used_up", "this link has been used up"};
constexpr Error people_only{403, "browser_required",
                            "this link can be opened only a few times, so open it in a browser"};

std::string_view user_agent_of(const Exchange& exchange) {
  return exchange.request.headers.find("User-Agent").value_or("");
}

bool is_prefetch(const Headers& headers) {
  return headers.find("Sec-Purpose").value_or(headers.find("Purpose").value_or("")).starts_with("prefetch");
}

}  // namespace

Step Redirect::run(Exchange& exchange) const {
  if (!exchange.request.is_get_or_head()) return exchange.refuse_method("GET, HEAD");
  exchange.response.headers.set("Cache-Control", "private, no-store");
  const std::string_view code = code_.render(exchange);
  const Found* known = site_.service(exchange).store.recall(code);
  return known ? answer(*known, exchange) : fetch_and_answer(code, exchange);
}

Task<Verdict> Redirect::fetch_and_answer(std::string_view code, Exchange& exchange) const {
  const Found found = co_await site_.service(exchange).store.fetch(code);
  const Verdict verdict = co_await answer(found, exchange);
  co_return verdict;
}

Step Redirect::answer(const Found& found, Exchange& exchange) const {
  if (!found.available) return exchange.fail(errors::redis_unavailable);
  const Link::State state = found.link ? found.link->state(unix_time()) : Link::State::not_started;
  if (state != Link::State::active) return exchange.fail(state == Link::State::expired ? expired : link_not_found);
  if (found.used_up) return exchange.fail(used_up);
  return found.link->max_visits == 0 ? Step{send_on(*found.link, exchange)} : Step{answer_capped(found.link, exchange)};
}

// A chat's preview would otherwise use a one-time link up, or learn where it leads.
Task<Verdict> Redirect::answer_capped(std::shared_ptr<const Link> link, Exchange& exchange) const {
  const bool is_person =
      !exchange.request.is_head() && !is_prefetch(exchange.request.headers) && !is_bot(user_agent_of(exchange));
  const Store::Result result = co_await site_.service(exchange).store.use_visit(link, is_person);
  if (result == Store::Result::unavailable) co_return exchange.fail(errors::redis_unavailable);
  if (result != Store::Result::done)
    co_return exchange.fail(result == Store::Result::refused ? used_up : link_not_found);
  if (is_person) co_return send_on(*link, exchange);
  if (!is_prefetch(exchange.request.headers)) record(*link, exchange);
  co_return exchange.fail(people_only);
}

Verdict Redirect::send_on(const Link& link, Exchange& exchange) const {
  record(link, exchange);
  const std::string_view query = link.forward_query ? exchange.request.args : "";
  Headers& headers = exchange.response.headers;
  headers.add("Location",
              exchange.arena.keep(query.empty() ? std::string_view{link.url} : with_query(link.url, query)));
  // Left to itself, a browser would keep a permanent redirect for ever, and never see an edit.
  const bool may_be_kept = (link.status == 301 || link.status == 308) && link.max_visits == 0 && link.expires_at == 0;
  if (may_be_kept) headers.set("Cache-Control", "private, max-age=90");
  return exchange.respond(link.status, "");
}

void Redirect::record(const Link& link, Exchange& exchange) const {
  if (exchange.request.is_head()) return;
  Service& service = site_.service(exchange);
  const std::string_view user_agent = user_agent_of(exchange);
  if (is_bot(user_agent)) {
    service.common->bot_clicks->add();
    return service.recorder->add(link, nullptr);
  }
  const std::string referrer = referrer_host(exchange.request.headers.find("Referer").value_or(""));
  const Visit visit{std::time(nullptr), exchange.client.text, countries_ ? countries_->of(exchange.client.address) : "",
                    referrer, user_agent};
  service.common->clicks->add();
  service.recorder->add(link, &visit);
}

}  // namespace sluice::features::shortlink
