#include "features/auth/api_key.hpp"

#include "features/auth/api_key_file.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/http/credentials.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::auth {
namespace {

constexpr std::size_t largest_file = 64 * 1024 * 1024;
constexpr Error two_keys{400, "ambiguous_request", "the request has two different keys"};

struct ApiKeyOwner {
  void copy_to(Exchange& background) const { background.state<ApiKeyOwner>() = *this; }

  std::string_view name;
};

class ApiKeyGuard final : public Handler {
 public:
  ApiKeyGuard(NamesByDigest names, std::string header)
      : names_(std::move(names)),
        header_(std::move(header)),
        challenge_("ApiKey header=\"" + header_ + '"'),
        missing_("this route needs a key in the " + header_ + " header") {}

  // Keys are looked up by digest, so the timing reveals nothing about a key.
  Step run(Exchange& exchange) const override {
    const std::optional<std::string_view> key = presented_key(exchange.request.headers, header_);
    if (!key) return exchange.fail(two_keys);
    const auto owner = names_.find(to_hex(sha256(*key)));
    if (owner != names_.end()) {
      exchange.state<ApiKeyOwner>().name = owner->second;
      exchange.client.checked_by |= source::api_key;
      return Verdict::next;
    }
    exchange.response.headers.set("WWW-Authenticate", challenge_);
    return exchange.fail(key->empty() ? Error{401, "missing_api_key", missing_}
                                      : Error{401, "invalid_api_key", "the key is not known"});
  }

 private:
  NamesByDigest names_;
  std::string header_;
  std::string challenge_;
  std::string missing_;
};

std::shared_ptr<Handler> read_guard(const Directive& directive, Loader& loader) {
  if (directive[0] == "off") return nullptr;
  const Options options{directive, 1, {"header="}};
  const Argument* header = options.find("header");
  const std::string header_name = header ? header->field_name() : "X-API-Key";
  const std::string text = loader.read_file(directive[0], largest_file);
  try {
    return std::make_shared<ApiKeyGuard>(parse_key_file(text), header_name);
  } catch (const std::runtime_error& error) {
    directive.fail("cannot use \"" + directive[0].shown() + "\": " + error.what());
  }
}

}  // namespace

void ApiKeyDirectives::declare(Registry& registry) {
  registry.directive({"auth_key", any_http_level_or_limit_except, 1, 2});
  const auto name = [](Exchange& exchange) -> Value {
    const ApiKeyOwner* owner = exchange.outermost().find<ApiKeyOwner>();
    return owner ? Value{owner->name} : std::nullopt;
  };
  registry.variable("api_key_name", Variable::given_by(source::api_key, name));
}

void ApiKeyDirectives::record_sources(Loader& loader) {
  for (const Directive* directive : loader.everywhere("auth_key")) {
    const Options options{*directive, 1, {"header="}};
    const Argument* header = options.find("header");
    if (!header) continue;
    std::string name = lower_case(header->field_name());
    std::ranges::replace(name, '-', '_');
    const Template text = loader.compile(Argument{*directive, directive->position, "${http_" + name + '}'});
    loader.add_sources(*text.sole_variable(), source::credential);
  }
}

void ApiKeyDirectives::compile(RouteBuilder& route) {
  const auto guard = guards_.of(route, [&](Directives listed) { return read_guard(*listed[0], route.loader()); });
  if (guard) route.authorize(guard, *route.inherited("auth_key"), AccessStage::authentication);
}

}  // namespace sluice::features::auth
