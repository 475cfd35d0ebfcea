#include "features/auth/jwt.hpp"

#include "features/auth/claims.hpp"
#include "sluice/base/lru_cache.hpp"
#include "sluice/base/text.hpp"
#include "sluice/http/credentials.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::auth {
namespace {

constexpr std::size_t longest_token = 32 * 1024;
constexpr std::size_t cache_bytes_per_worker = 8 * 1024 * 1024;
// An issuer whose clock runs ahead makes tokens that are not yet valid when they arrive.
constexpr Duration default_leeway_before_start{5000};
constexpr Error no_token{401, "missing_token", "this route needs a token"};
constexpr Error bad_token{401, "invalid_token", ""};
constexpr Error no_keys{503, "keys_unavailable", "the keys that verify tokens could not be fetched", Fault::upstream};

using SharedClaims = std::shared_ptr<const Claims>;
// The cache key is the key set's fingerprint and the token, so withdrawing a key invalidates its cached tokens.
using VerifiedTokens = LruCache<SharedClaims>;

// The claims of every token accepted for the request, newest last. Earlier claims are kept because a variable may still
// refer to them.
struct AcceptedTokens : std::vector<SharedClaims> {
  void copy_to(Exchange& background) const { background.state<AcceptedTokens>() = *this; }
};

double unix_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// The variables of a token that failed a requirement may still be in use.
struct RefusedTokens : std::vector<SharedClaims> {};

struct Requirement {
  Template text;
  int status;
};

struct Settings {
  std::string challenge;
  std::optional<Template> token;
  JwtDirectives::Keys keys;
  ClaimRequirements expected;
  PerWorker<VerifiedTokens> cache;
  std::vector<Requirement> requirements;
};

class JwtGuard final : public Handler {
 public:
  explicit JwtGuard(Settings settings) : settings_(std::move(settings)) {}

  Step run(Exchange& exchange) const override {
    const std::string_view token =
        settings_.token ? settings_.token->render(exchange) : bearer_token(exchange.request.headers);
    if (token.empty()) {
      exchange.response.headers.set("WWW-Authenticate", settings_.challenge);
      return exchange.fail(no_token);
    }
    if (token.size() > longest_token) return refuse("the token is longer than 32 KiB", exchange);
    if (!settings_.keys.from_url) return *check(token, *settings_.keys.from_file, true, exchange);
    RemoteKeys& remote = exchange.local(*settings_.keys.from_url);
    if (const KeySet* keys = remote.current()) {
      if (const std::optional<Verdict> verdict = check(token, *keys, false, exchange)) return *verdict;
    }
    return check_with_fresh_keys(token, remote, exchange);
  }

 private:
  Task<Verdict> check_with_fresh_keys(std::string_view token, RemoteKeys& remote, Exchange& exchange) const {
    co_await remote.refresh_on_demand();
    co_return remote.current() ? *check(token, *remote.current(), true, exchange) : exchange.fail(no_keys);
  }

  // Returns nothing if fetching newer keys might change the answer, unless `keys_are_final`.
  std::optional<Verdict> check(std::string_view token, const KeySet& keys, bool keys_are_final,
                               Exchange& exchange) const {
    VerifiedTokens& cache = exchange.local(settings_.cache);
    const std::string_view cache_key = exchange.arena.join({keys.fingerprint(), token});
    const SharedClaims* cached = cache.find(cache_key);
    SharedClaims claims = cached ? *cached : nullptr;
    if (!cached) {
      const KeySet::Verified verified = keys.verify(token);
      if (verified.newer_keys_may_help && !keys_are_final) return std::nullopt;
      if (!verified.failure.empty()) return refuse(verified.failure, exchange);
      std::optional<Claims> parsed = Claims::parse(verified.payload);
      if (!parsed) return refuse("the token's claims are malformed", exchange);
      claims = std::make_shared<const Claims>(std::move(*parsed));
    }
    const std::string_view validation_error = claims->validation_error(settings_.expected, unix_seconds());
    if (!validation_error.empty()) {
      cache.erase(cache_key);
      return refuse(validation_error, exchange);
    }
    constexpr std::size_t bytes_per_claim = 128;
    const std::size_t bytes = (claims->objects.empty() ? 1 : 8) * token.size() +
                              bytes_per_claim * (claims->texts.size() + claims->audiences.size());
    if (!cached) cache.store(cache_key, claims, bytes);
    exchange.state<AcceptedTokens>().push_back(std::move(claims));
    return check_requirements(exchange);
  }

  Verdict check_requirements(Exchange& exchange) const {
    for (const auto& [text, status] : settings_.requirements) {
      if (const std::string_view value = text.render(exchange); !value.empty() && value != "0" && value != "false")
        continue;
      // Under `satisfy any` the request may yet pass in another way, and must not do so with this token's claims.
      AcceptedTokens& accepted = exchange.state<AcceptedTokens>();
      exchange.state<RefusedTokens>().push_back(std::move(accepted.back()));
      accepted.pop_back();
      constexpr std::string_view reason = "the token does not meet this route's requirements";
      return status == 401 ? refuse(reason, exchange) : exchange.fail({403, "insufficient_scope", reason});
    }
    exchange.client.checked_by |= source::token;
    return Verdict::next;
  }

  Verdict refuse(std::string_view reason, Exchange& exchange) const {
    exchange.response.headers.set("WWW-Authenticate",
                                  exchange.arena.join({settings_.challenge, R"(, error="invalid_token")"}));
    return exchange.fail(bad_token.saying(reason));
  }

  Settings settings_;
};

std::shared_ptr<JwtDirectives::Keys> read_keys(Directives listed, Loader& loader) {
  const Directive& directive = *listed.back();
  if (listed.size() > 1) directive.fail(R"(give "auth_jwt_key_file" or "auth_jwt_key_url", not both)");
  auto keys = std::make_shared<JwtDirectives::Keys>();
  if (directive.name == "auth_jwt_key_url") {
    keys->from_url = RemoteKeys::of(directive, loader);
    return keys;
  }
  const std::string text = loader.read_file(directive[0], KeySet::max_bytes);
  try {
    keys->from_file = std::make_shared<KeySet>(text, false);
  } catch (const std::runtime_error& error) {
    directive.fail("cannot use \"" + directive[0].shown() + "\": " + error.what());
  }
  if (keys->from_file->has_short_secret()) loader.warn(directive, "a shared secret under 32 bytes can be guessed");
  return keys;
}

std::vector<std::string> words_of(const Directive* directive) {
  std::vector<std::string> words;
  if (!directive) return words;
  for (const Argument& word : directive->args) words.push_back(word.text());
  return words;
}

Variable claim_variable(std::string_view wanted) {
  return Variable::given_by(source::token, [name = std::string{wanted}](Exchange& exchange) -> Value {
    const AcceptedTokens* accepted = exchange.outermost().find<AcceptedTokens>();
    if (!accepted || accepted->empty()) return std::nullopt;
    const auto& texts = accepted->back()->texts;
    const auto claim = texts.find(name);
    if (claim != texts.end()) return claim->second;
    const std::optional<std::string> nested = accepted->back()->nested_text(name);
    return nested ? Value{exchange.arena.keep(*nested)} : std::nullopt;
  });
}

std::vector<Requirement> read_required_values(RouteBuilder& route) {
  std::vector<Requirement> requirements;
  for (const Directive* directive : route.block().inherited_all("auth_jwt_require")) {
    route.uses(*directive);
    const bool has_status = directive->args.back().text().starts_with("error=");
    const int status = has_status && directive->args.back().slice(6).one_of({"401", "403"}) == 1 ? 403 : 401;
    if (has_status && directive->args.size() == 1) directive->fail(R"("auth_jwt_require" needs a variable)");
    for (const Argument& word : std::span{directive->args}.first(directive->args.size() - (has_status ? 1 : 0))) {
      const Template text = route.loader().compile(word);
      if (text.constant()) word.fail_expecting("a variable, such as one from a map of a claim");
      route.loader().require_values(text, source::decision | source::reply, *directive);
      requirements.push_back({text, status});
    }
  }
  return requirements;
}

ClaimRequirements read_requirements(RouteBuilder& route) {
  using Seconds = std::chrono::duration<double>;
  ClaimRequirements expected{
      .issuers = words_of(route.inherited("auth_jwt_issuer")),
      .audiences = words_of(route.inherited("auth_jwt_audience")),
      .leeway_after_expiry = Seconds{route.duration("auth_jwt_leeway", Duration{0})}.count(),
      .leeway_before_start = Seconds{route.duration("auth_jwt_leeway", default_leeway_before_start)}.count()};
  expected.takes_any_audience = expected.audiences == std::vector<std::string>{"any"};
  if (expected.takes_any_audience) expected.audiences.clear();
  return expected;
}

}  // namespace

void JwtDirectives::declare(Registry& registry) {
  registry.directive({"auth_jwt", any_http_level_or_limit_except, 1, 2});
  registry.setting("auth_jwt_key_file");
  registry.directive({"auth_jwt_key_url", any_http_level, 1, 4});
  registry.directive({"auth_jwt_issuer", any_http_level, 1, DirectiveRule::many});
  registry.directive({"auth_jwt_audience", any_http_level, 1, DirectiveRule::many});
  registry.setting("auth_jwt_leeway");
  registry.directive({"auth_jwt_require", any_http_level_or_limit_except, 1, DirectiveRule::many, true});
  registry.variable_family("jwt_claim_", claim_variable);
}

void JwtDirectives::record_sources(Loader& loader) {
  for (const Directive* directive : loader.everywhere("auth_jwt")) {
    const Options options{*directive, 1, {"token="}};
    if (!options.has("token")) continue;
    const Template token = loader.compile(options.required("token"));
    const Variable* variable = token.sole_variable();
    if (!variable) continue;
    loader.add_sources(*variable, source::credential);
    // The loader recognizes only the usual credential names in a query, so the whole query is marked for any other
    // name.
    if (!variable->name.starts_with("arg_") || names_a_credential(variable->name)) continue;
    const Template whole =
        loader.compile(Argument{*directive, directive->position, "$args$query_string$request_uri$request"});
    for (const Template::Part& part : whole.parts()) loader.add_sources(*part.variable, source::credential);
  }
}

void JwtDirectives::compile(RouteBuilder& route) {
  Loader& loader = route.loader();
  const auto keys = keys_.of(route, [&](Directives listed) { return read_keys(listed, loader); });
  const ClaimRequirements expected = read_requirements(route);
  std::vector<Requirement> requirements = read_required_values(route);
  const Directive* directive = route.inherited("auth_jwt");
  if (const Directive* own = route.block().find("auth_jwt_require");
      own && !directive && route.block().name == "location" && !route.block().find("location"))
    own->fail(R"("auth_jwt_require" needs "auth_jwt" in its block or above)", "auth_jwt");
  if (!directive || (*directive)[0] == "off") return;
  if (route.block().name == "http") return;
  if (!keys)
    directive->fail(R"("auth_jwt" needs "auth_jwt_key_file" or "auth_jwt_key_url" in its block or above)",
                    "auth_jwt_key_file");

  Settings settings{
      .challenge = "Bearer realm=\"", .keys = *keys, .expected = expected, .requirements = std::move(requirements)};
  append_json_escaped(settings.challenge, (*directive)[0].text());
  settings.challenge += '"';
  const Options options{*directive, 1, {"token="}};
  if (const Argument* token = options.find("token")) {
    settings.token = loader.compile_exact(*token, source::late & ~source::api_key);
  }
  settings.cache = loader.per_worker<VerifiedTokens>(
      "", [](Worker& /*worker*/) { return std::make_shared<VerifiedTokens>(cache_bytes_per_worker); });
  route.authorize(std::make_shared<JwtGuard>(std::move(settings)), *directive, AccessStage::authentication);
}

}  // namespace sluice::features::auth
