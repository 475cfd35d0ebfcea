#include "features/rate_limit/zone.hpp"

#include <boost/algorithm/string/erase.hpp>
#include <fmt/core.h>

#include "sluice/base/crypto.hpp"

namespace sluice::features::rate_limit {
namespace {

// Guesses from the variable names. A false positive is harmless, because it only hides keys in the admin API.
bool may_hold_a_secret(const Argument& key) {
  std::string text = lower_case(key.text());
  boost::erase_all(text, "api_key_name");
  constexpr std::string_view signs[] = {"authorization", "cookie", "key", "token", "secret", "password"};
  return !key.expansions().empty() ||
         (text.find('$') != std::string::npos &&
          std::ranges::any_of(signs, [&text](std::string_view sign) { return text.find(sign) != std::string::npos; }));
}

KeyEncoding encoding_of(const Template& key, const Argument& written, bool is_marked_secret) {
  std::string separators;
  for (const Template::Part& part : key.parts()) separators += part.literal.substr(0, 1);
  const auto is_parameter = [](const Template::Part& part) {
    return part.variable && part.variable->name.starts_with("arg_");
  };
  return {.is_secret = is_marked_secret || (key.sources() & source::credential) != 0 || !written.expansions().empty(),
          .has_query = (key.sources() & source::query) != 0,
          .has_parameter = std::ranges::any_of(key.parts(), is_parameter),
          .separators = separators};
}

const std::string& read_name(const Argument& name) {
  const auto allowed = [](char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '-' || c == '.'; };
  if (name.text().empty() || name.text().size() > 64 || !std::ranges::all_of(name.text(), allowed) || name == "off") {
    name.fail_expecting("a zone's name, of up to 64 letters, digits, dots, dashes and underscores");
  }
  return name.text();
}

Options nginx_options(const Directive& zone) {
  std::vector<std::string_view> known{"zone=", "sync", "sync=", "on_error="};
  if (zone.name == "limit_req_zone") known.emplace_back("rate=");
  return {zone, 1, known};
}

}  // namespace

Zone::Zone(const Directive& directive, Loader& loader)
    : source(&directive),
      name(read_name(zone_name_of(directive))),
      binary_address(loader.compile(Argument{directive, {}, "$binary_remote_addr"}).parts()[0].variable) {
  if (is_nginx_zone()) {
    read_nginx_options(loader);
  } else {
    read_own_options(loader);
  }
  totals = loader.shared<ZoneTotals>(name, [&] { return std::make_shared<ZoneTotals>(name, loader.metrics()); });
}

// The zone has no burst or maximum yet, because each directive that uses it gives its own.
void Zone::read_nginx_options(Loader& loader) {
  // A key takes about four times the memory here, and a zone should hold as many keys as in nginx.
  constexpr std::size_t size_factor = 4;
  const Options options = nginx_options(*source);
  key = loader.compile((*source)[0]);
  loader.require_values(key, too_late, *source);
  encoding = encoding_of(key, (*source)[0], false);
  hides_keys = encoding.is_secret || may_hold_a_secret((*source)[0]);
  on_empty = OnEmpty::skip;

  const Argument size = options.required("zone").slice(name.size() + 1);
  if (size.size() < 32 * 1024 || size.size() > std::uint64_t{1} << 40) size.fail_expecting("a size from 32k to 1024g");
  local_bytes = size.size() * size_factor;
  is_local = !options.has("sync");
  if (!is_local && *options.find("sync") != "") redis_name = *options.find("sync");
  if (is_local) refuse_option(options, "on_error", "is only for a zone with sync");
  if (const Argument* given = options.find("on_error"))
    on_error = static_cast<OnError>(given->one_of({"local", "allow", "deny"}));

  if (source->name == "limit_conn_zone") {
    policy = {.algorithm = Algorithm::concurrency, .window_ms = default_lease_ms};
  } else {
    policy.algorithm = Algorithm::token_bucket;
    const Rate rate = options.has("rate") ? Rate::of(*options.find("rate")) : Rate{1, 1000};
    if (options.find("rate") && rate.is_unlimited) options.find("rate")->fail_expecting("a rate such as 10r/s");
    policy.limit = rate.limit;
    policy.window_ms = rate.window_ms;
  }
}

void Zone::read_own_options(Loader& loader) {
  const Options options{
      *source, 1, {"key=",    "rate=",  "algorithm=", "align=",    "burst=",    "max=",         "lease=",
                   "cost=",   "store=", "size=",      "on_error=", "empty=",    "ipv6_prefix=", "redis=",
                   "settle=", "ban=",   "delay=",     "history=",  "timezone=", "shadow",       "secret"}};

  key = loader.compile_exact(options.required("key"), too_late);
  encoding = encoding_of(key, options.required("key"), options.has("secret"));
  hides_keys = encoding.is_secret || may_hold_a_secret(options.required("key"));
  policy_source = {options, loader};
  policy = policy_source.usual();
  if (const Argument* given = options.find("settle");
      given && settle.emplace(loader.compile_exact(*given, 0)).constant())
    given->integer(0, largest_amount);
  if (const Argument* given = options.find("history"); given && (history = given->duration()) < Duration{day_ms})
    given->fail_expecting("at least 1d");
  if (const Argument* given = options.find("cost")) {
    cost = loader.compile_exact(*given, too_late);
    if (cost->constant()) given->integer(0, policy.is_variable ? largest_amount : policy.burst);
  }
  if (const Argument* given = options.find("store")) is_local = given->one_of({"redis", "local"}) == 1;
  if (is_local && !options.has("history")) refuse_option(options, "redis", "is not for store=local");
  if (const Argument* given = options.find("redis")) redis_name = *given;
  if (const Argument* given = options.find("size")) {
    local_bytes = given->size();
    if (local_bytes < 32 * 1024) given->fail_expecting("at least 32k");
  }
  if (const Argument* given = options.find("on_error"))
    on_error = static_cast<OnError>(given->one_of({"local", "allow", "deny"}));
  if (const Argument* given = options.find("empty"))
    on_empty = static_cast<OnEmpty>(given->one_of({"address", "skip", "deny"}));
  if (const Argument* given = options.find("ipv6_prefix")) ipv6_prefix = static_cast<int>(given->integer(1, 128));
  shadow = options.has("shadow");
}

std::vector<const Template*> Zone::templates() const {
  std::vector<const Template*> all{&key};
  for (const std::optional<Template>* text : {&cost, &policy_source.rate(), &policy_source.burst()}) {
    if (*text) all.push_back(&**text);
  }
  return all;
}

Sources Zone::sources() const {
  Sources all = 0;
  for (const Template* text : templates()) all |= text->sources();
  return all;
}

// A key that holds a credential is counted after authentication, or anyone could fill the store with made-up keys.
// nginx's own limits come before authentication whenever they can.
bool Zone::needs_identity() const {
  if (is_nginx_zone()) return (sources() & source::authentication) != 0;
  return (sources() & (source::authentication | source::credential)) != 0 || encoding.is_secret;
}

bool Zone::awaits_script(const Exchange& exchange) const {
  const auto is_unfilled = [&exchange](const Template::Part& part) {
    return part.variable && (part.variable->sources & source::script) &&
           exchange.variables.find(*part.variable).value_or("").empty();
  };
  return std::ranges::any_of(templates(),
                             [&](const Template* text) { return std::ranges::any_of(text->parts(), is_unfilled); });
}

std::string_view Zone::group_address(std::string_view text, Arena& arena) const {
  const std::optional<IpAddress> address =
      text.find(':') == std::string_view::npos ? std::nullopt : IpAddress::parse(text);
  if (!address) return text;
  if (address->family != IpAddress::Family::v6 || is_nginx_zone()) return arena.keep(address->text());
  return arena.join({address->masked(ipv6_prefix).text(), "/", arena.keep_integer(ipv6_prefix)});
}

std::string_view Zone::render_key(Exchange& exchange) const {
  std::string_view rendered;
  for (const Template::Part& part : key.parts()) {
    std::string_view value = part.literal;
    if (part.variable) {
      value = part.variable == binary_address ? exchange.client.text : part.variable->read(exchange).value_or("");
      value = group_address(value, exchange.arena);
    }
    rendered = rendered.empty() ? value : exchange.arena.join({rendered, value});
  }
  return rendered;
}

std::optional<ClientKey> Zone::key_in_query(Exchange& exchange) const {
  const std::string given = exchange.query("key").value_or("");
  const std::string text = given.empty() ? exchange.query("address").value_or("") : given;
  if (text.empty()) return std::nullopt;
  return ClientKey{group_address(exchange.arena.keep(text), exchange.arena), given.empty()};
}

std::string Zone::shown_client(std::string_view text) const {
  return hides_keys || encoding.holds_secret(text) ? "sha256:" + to_hex(sha256(text)).substr(0, 16) : std::string{text};
}

std::string Zone::shown_key(std::string_view stored) const {
  if (stored.starts_with('{')) stored = stored.substr(1, stored.size() - 2);
  if (stored.starts_with('#')) return "sha256:" + std::string{stored.substr(1)};
  if (stored.starts_with('!')) return "address:" + percent_decoded(stored.substr(1));
  return shown_client(percent_decoded(stored));
}

Argument zone_name_of(const Directive& directive) {
  if (directive.name == "rate_limit_zone") return directive[0];
  const Argument name_and_size = nginx_options(directive).required("zone");
  const std::size_t colon = name_and_size.text().find(':');
  if (colon == std::string::npos) name_and_size.fail_expecting("a name and a size, such as one:10m");
  return name_and_size.slice(0, colon);
}

}  // namespace sluice::features::rate_limit
