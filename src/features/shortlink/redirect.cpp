#include "features/shortlink/redirect.hpp"

#include <ctime>

#include "features/shortlink/bots.hpp"
#include "features/shortlink/target_url.hpp"
#include "sluice/base/unix_time.hpp"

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

}  // namespace

Step Redirect::run(Exchange& exchange) const {
  if (!exchange.request.is_get_or_head()) return exchange.refuse_method("GET, HEAD");
  exchange.response.headers.set("Cache-Control", "private, no-store");
  const std::string_view code = code_.render(exchange);
  const LinkLookup* cached = location_.service(exchange).store.find_cached(code);
  return cached ? respond(*cached, exchange) : fetch_and_respond(code, exchange);
}

Task<Verdict> Redirect::fetch_and_respond(std::string_view code, Exchange& exchange) const {
  const LinkLookup found = co_await location_.service(exchange).store.fetch(code);
  const Verdict verdict = co_await respond(found, exchange);
  co_return verdict;
}

Step Redirect::respond(const LinkLookup& found, Exchange& exchange) const {
  if (!found.available) return exchange.fail(errors::redis_unavailable);
  const Link::State state = found.link ? found.link->state(unix_time()) : Link::State::not_started;
  if (state != Link::State::active) return exchange.fail(state == Link::State::expired ? expired : link_not_found);
  if (found.used_up) return exchange.fail(used_up);
  return found.link->max_visits == 0 ? Step{send_redirect(*found.link, exchange)}
                                     : Step{respond_limited(found.link, exchange)};
}

// Only a person may follow a link that has a visit limit. A chat app's preview would otherwise use up a one-time link,
// or learn its target.
Task<Verdict> Redirect::respond_limited(std::shared_ptr<const Link> link, Exchange& exchange) const {
  const bool is_person =
      !exchange.request.is_head() && !is_prefetch(exchange.request.headers) && !is_bot(user_agent_of(exchange));
  const LinkStore::Result result = co_await location_.service(exchange).store.use_visit(link, is_person);
  if (result == LinkStore::Result::unavailable) co_return exchange.fail(errors::redis_unavailable);
  if (result != LinkStore::Result::done)
    co_return exchange.fail(result == LinkStore::Result::refused ? used_up : link_not_found);
  if (is_person) co_return send_redirect(*link, exchange);
  if (!is_prefetch(exchange.request.headers)) record(*link, exchange);
  co_return exchange.fail(browser_required);
}

Verdict Redirect::send_redirect(const Link& link, Exchange& exchange) const {
  record(link, exchange);
  const std::string_view query = link.forward_query ? exchange.request.args : "";
  Headers& headers = exchange.response.headers;
  headers.add("Location",
              exchange.arena.keep(query.empty() ? std::string_view{link.url} : with_query(link.url, query)));
  // Without max-age, a browser would cache a permanent redirect forever and never see an edit.
  const bool is_cacheable = (link.status == 301 || link.status == 308) && link.max_visits == 0 && link.expires_at == 0;
  if (is_cacheable) headers.set("Cache-Control", "private, max-age=90");
  return exchange.respond(link.status, "");
}

void Redirect::record(const Link& link, Exchange& exchange) const {
  if (exchange.request.is_head()) return;
  LinkService& service = location_.service(exchange);
  const std::string_view user_agent = user_agent_of(exchange);
  if (is_bot(user_agent)) {
    service.shared->bot_clicks->add();
    return service.recorder->add(link, nullptr);
  }
  const std::string referrer = referrer_host(exchange.request.headers.find("Referer").value_or(""));
  const Visit visit{std::time(nullptr), exchange.client.text, geoip_ ? geoip_->country_of(exchange.client.address) : "",
                    referrer, user_agent};
  service.shared->clicks->add();
  service.recorder->add(link, &visit);
}

}  // namespace sluice::features::shortlink
