#include "sluice/pipeline/feature.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "features/consumers/admin_routes.hpp"
#include "features/consumers/key_checker.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/http/credentials.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/field_variables.hpp"
#include "sluice/pipeline/trace.hpp"

namespace sluice::features::consumers {
namespace {

constexpr std::uint64_t default_cache_size = 128 * 1024 * 1024;

constexpr Error two_keys{400, "ambiguous_request", "the request has two different keys"};
constexpr Error unknown_key{401, "invalid_api_key", "the key is not known"};
constexpr Error disabled{403, "consumer_disabled", "this account is disabled"};

// Variables hold views of each consumer that the request has been known as, so none is let go before it ends.
struct Identity {
  void copy_to(Exchange& background) const { background.state<Identity>() = *this; }

  KnownKeyPtr key;
  std::vector<KnownKeyPtr> earlier_keys;
};

std::string header_of(const Directive& directive) {
  const Options options{directive, 1, {"header="}};
  return options.has("header") ? options.find("header")->field_name() : "X-API-Key";
}

class ConsumerGuard final : public Handler {
 public:
  ConsumerGuard(std::string header, PerWorker<KeyChecker> checker)
      : header_(std::move(header)),
        challenge_("ApiKey header=\"" + header_ + '"'),
        missing_("this route needs a key in the " + header_ + " header"),
        checker_(checker) {}

  Step run(Exchange& exchange) const override {
    std::optional<std::string_view> text = presented_key(exchange.request.headers, header_);
    // Many API clients can send a key only as a bearer token.
    if (text == "" && ApiKey::parse(bearer_token(exchange.request.headers)))
      text = bearer_token(exchange.request.headers);
    if (!text) return exchange.fail(two_keys);
    if (text->empty()) return refuse({401, "missing_api_key", missing_}, exchange);
    const std::optional<ApiKey> key = ApiKey::parse(*text);
    if (!key) return refuse(unknown_key, exchange);
    if (KnownKeyPtr known = exchange.local(checker_).find_known(*key)) return judge(std::move(known), exchange);
    return look_up(*key, exchange);
  }

 private:
  Task<Verdict> look_up(ApiKey key, Exchange& exchange) const {
    KnownKeyPtr known = co_await traced_redis(exchange, "consumer", exchange.local(checker_).look_up(key));
    if (known) co_return judge(std::move(known), exchange);
    exchange.response.headers.set("Retry-After", "1");
    co_return exchange.fail(errors::redis_unavailable);
  }

  Verdict judge(KnownKeyPtr known, Exchange& exchange) const {
    if (!known->owner) return refuse(unknown_key, exchange);
    if (known->expires_at != 0 && known->expires_at <= unix_time())
      return refuse(unknown_key.saying("the key has expired"), exchange);
    if (known->owner->disabled) return exchange.fail(disabled);
    Identity& identity = exchange.state<Identity>();
    if (identity.key) identity.earlier_keys.push_back(std::move(identity.key));
    identity.key = std::move(known);
    exchange.client.checked_by |= source::api_key;
    return Verdict::next;
  }

  Verdict refuse(const Error& error, Exchange& exchange) const {
    exchange.response.headers.set("WWW-Authenticate", challenge_);
    return exchange.fail(error);
  }

  std::string header_;
  std::string challenge_;
  std::string missing_;
  PerWorker<KeyChecker> checker_;
};

template <class Read>
Variable of_consumer(Read read) {
  return Variable::given_by(source::api_key, [read](Exchange& exchange) -> Value {
    const Identity* identity = exchange.outermost().find<Identity>();
    return identity ? read(*identity->key->owner) : std::nullopt;
  });
}

class Consumers final : public Feature, public Authenticator, public AdminRoutes {
 public:
  void declare(Registry& registry) override {
    registry.directive({"auth_consumer", any_http_level_or_limit_except, 1, 2});
    registry.directive({"consumer_cache_size", {"http"}});
    registry.variable("consumer", of_consumer([](const Consumer& consumer) { return Value{consumer.name}; }));
    registry.variable("consumer_plan",
                      of_consumer([](const Consumer& consumer) { return unless_empty(consumer.plan); }));
    registry.variable_family("consumer_meta_", [](std::string_view wanted) {
      return of_consumer([name = std::string{wanted}](const Consumer& consumer) {
        const auto found = std::ranges::find_if(
            consumer.meta, [&](const auto& entry) { return equals_ignoring_case(entry.first, name); });
        return found == consumer.meta.end() ? std::nullopt : Value{found->second};
      });
    });
  }

  void configure(Loader& loader) override {
    const Argument* size = loader.http().value("consumer_cache_size");
    if (size && (cache_bytes_ = size->size()) < 64 * 1024) size->fail_expecting("at least 64k");
    for (const Directive* directive : loader.everywhere("auth_consumer")) {
      std::string name = lower_case(header_of(*directive));
      std::ranges::replace(name, '-', '_');
      const Template header = loader.compile(Argument{*directive, directive->position, "${http_" + name + '}'});
      loader.add_sources(*header.sole_variable(), source::credential);
      if ((*directive)[0].flag()) use_redis_of(*directive, loader);
    }
  }

  Sources checks_in(const Directive& block) const override {
    const Argument* flag = block.inherited_value("auth_consumer");
    return flag && *flag != "off" ? source::api_key : 0;
  }

  void compile(RouteBuilder& route) override {
    if (!route.flag("auth_consumer", false)) return;
    const Directive& directive = *route.inherited("auth_consumer");
    route.authorize(std::make_shared<ConsumerGuard>(header_of(directive), *checker_), directive,
                    AccessStage::authentication);
  }

  std::string_view admin_role() const override { return "consumers"; }

  std::vector<AdminRoute> admin_routes() const override { return consumer_routes(checker_); }

 private:
  void use_redis_of(const Directive& directive, Loader& loader) {
    const RedisHandle redis = redis_for(loader, *directive.parent, Stored::consumers);
    if (checker_ && redis.name != redis_name_)
      directive.fail(fmt::format(R"(consumers are kept in one Redis, but this block uses "{}" and an earlier one "{}")",
                                 redis.name, redis_name_));
    redis_name_ = redis.name;
    const PerWorker<NearCache> near = near_cache(loader, redis, "consumers", cache_bytes_, cache_bytes_);
    checker_ = loader.per_worker<KeyChecker>(
        fmt::format("{} {}", redis.identity, cache_bytes_), [client = redis.client, near](Worker& worker) {
          return std::make_shared<KeyChecker>(worker.loop(), worker.share(client), worker.share(near));
        });
  }

  std::size_t cache_bytes_ = default_cache_size;
  std::string redis_name_;
  std::optional<PerWorker<KeyChecker>> checker_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Consumers>(); }

}  // namespace sluice::features::consumers
