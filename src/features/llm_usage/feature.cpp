#include "sluice/pipeline/feature.hpp"

#include <algorithm>

#include "features/llm_usage/model_request.hpp"
#include "features/llm_usage/usage_reader.hpp"
#include "sluice/base/text.hpp"
#include "sluice/http/date.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/limit_zones.hpp"

namespace sluice::features::llm_usage {
namespace {

struct Call {
  // A reply that ends without its counts is charged by what it has carried, if that is more than was estimated.
  std::optional<Usage> usage() const {
    if (!reader) return was_refused ? std::optional{Usage{}} : std::nullopt;
    if (const std::optional<Usage> stated = reader->final_usage()) return stated;
    if (was_refused) return Usage{};
    Usage least = reader->usage_so_far();
    if (least.input == 0) least.input = request.input_tokens;
    least.total = std::min(std::max(least.total, least.input + least.output), most_tokens);
    return least.total > request.estimate() ? std::optional{least} : std::nullopt;
  }

  ModelRequest request;
  std::optional<UsageReader> reader;
  bool was_refused = false;
};

class RequestReader final : public Handler {
 public:
  explicit RequestReader(bool includes_usage) : includes_usage_(includes_usage) {}

  Step run(Exchange& exchange) const override { return exchange.parent ? Step{Verdict::next} : read(exchange); }

 private:
  Task<Verdict> read(Exchange& exchange) const {
    Request& request = exchange.request;
    const std::optional<Error> error = co_await exchange.body.load();
    if (error) co_return exchange.fail(*error);
    const std::string_view body = exchange.body.text().value_or("");
    const ModelRequest& asked = exchange.state<Call>().request = ModelRequest::of(request.uri, body);
    exchange.state<CostEstimate>() = {asked.estimate(), asked.states_output ? 0 : asked.output_tokens};
    if (std::optional<std::string> changed = includes_usage_ ? with_usage_included(request.uri, body) : std::nullopt)
      exchange.body.replace(std::move(*changed));
    // A compressed reply could not be read.
    request.headers.set("Accept-Encoding", "identity");
    co_return Verdict::next;
  }

  bool includes_usage_;
};

class MeteredBody final : public BodyFilter {
 public:
  MeteredBody(UsageReader& reader, bool outlives_client) : reader_(reader), outlives_client_(outlives_client) {}

  Task<bool> write(Piece piece) override {
    reader_.feed(piece.data, piece.last);
    if (has_client_) has_client_ = co_await next().write(piece);
    co_return has_client_ || (outlives_client_ && !piece.last);
  }

 private:
  UsageReader& reader_;
  bool outlives_client_;
  bool has_client_ = true;
};

// Providers charge nothing for a call that they refuse. After a timeout, nobody knows what became of it.
bool is_refusal(int status) { return status >= 400 && status != 504; }

class Meter final : public ReplyFilter {
 public:
  explicit Meter(bool outlives_client) : outlives_client_(outlives_client) {}

  BodyFilter* open(Exchange& exchange) const override {
    // The official clients would otherwise sleep for however long a quota takes to come back, or ask again at once.
    constexpr Duration longest_retry{60'000};
    Response& response = exchange.response;
    Call* call = exchange.find<Call>();
    if (!call) return nullptr;
    if (exchange.error && response.status == 429 && retry_after(response.headers) > longest_retry)
      response.headers.set("X-Should-Retry", "false");
    // An error page may have replaced the provider's reply, or may be the reply of another provider.
    const std::optional<BackendOutcome>& earlier = exchange.backend.earlier_outcome;
    if ((exchange.error || exchange.routing.in_error_page) && !exchange.backend.made_reply) {
      call->was_refused =
          earlier && !earlier->broke_off && is_refusal(earlier->status) && !exchange.backend.was_reached;
      return nullptr;
    }
    call->was_refused = is_refusal(response.status);
    UsageReader& reader = call->reader.emplace(equals_ignoring_case(media_type(response.headers), "text/event-stream"));
    return &exchange.make<MeteredBody>(reader, outlives_client_);
  }

 private:
  bool outlives_client_;
};

Variable count_of(std::int64_t Usage::*count) {
  return Variable::given_by(source::reply, [count](Exchange& exchange) -> Value {
    const Call* call = exchange.find<Call>();
    const std::optional<Usage> usage = call ? call->usage() : std::nullopt;
    return usage ? Value{exchange.arena.keep_integer((*usage).*count)} : std::nullopt;
  });
}

class LlmUsage final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.directive({"llm_usage", any_http_level, 1, 2});
    registry.variable("llm_model", {[](Exchange& exchange) -> Value {
                        const Call* call = exchange.outermost().find<Call>();
                        return call && !call->request.model.empty() ? Value{exchange.arena.keep(call->request.model)}
                                                                    : std::nullopt;
                      }});
    registry.variable("llm_estimate", {[](Exchange& exchange) -> Value {
                        const Call* call = exchange.outermost().find<Call>();
                        return call ? Value{exchange.arena.keep_integer(call->request.estimate())} : std::nullopt;
                      }});
    registry.variable("llm_input_tokens", count_of(&Usage::input));
    registry.variable("llm_output_tokens", count_of(&Usage::output));
    registry.variable("llm_total_tokens", count_of(&Usage::total));
  }

  void compile(RouteBuilder& route) override {
    // The reply may come from another location than the request, such as that of an error page.
    if (!route.loader().everywhere("llm_usage").empty())
      route.add_filter(FilterStage::commit, std::make_shared<Meter>(route.flag("proxy_ignore_client_abort", false)));
    if (!route.flag("llm_usage", false)) return;
    const Options options{*route.inherited("llm_usage"), 1, {"include_usage"}};
    route.on_rewrite(std::make_shared<RequestReader>(options.has("include_usage")));
  }
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<LlmUsage>(); }

}  // namespace sluice::features::llm_usage
