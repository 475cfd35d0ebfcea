#include "features/seckill/order_check.hpp"

#include <set>

#include "features/seckill/order_outcome.hpp"
#include "features/seckill/parameter.hpp"
#include "features/seckill/refusals.hpp"
#include "features/seckill/replies.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/trace.hpp"

namespace sluice::features::seckill {
namespace {

SaleRequest end_of_use(const SaleRequest& use, Action action) {
  return {.action = action, .user = use.user, .token = use.token, .use_id = use.use_id};
}

// One request's exclusive use of a token. The token is confirmed or released before the client can learn the outcome.
class TokenUse final : public BodyFilter {
 public:
  TokenUse(Exchange& exchange, SaleService& service, std::string_view sale, SaleRequest request,
           const std::set<int>& refusals)
      : exchange_(exchange),
        service_(service),
        sale_(sale),
        request_(std::move(request)),
        refusals_(refusals),
        deadline_(Clock::now() + request_.use_timeout) {}
  ~TokenUse() override {
    if (ended_) return;
    const Action action = action_without_response(exchange_.backend.was_reached, earlier_backend(), refusals_);
    service_.retry_in_background(sale_, end_of_use(request_, action), deadline_);
  }

  Task<bool> write(Piece piece) override {
    if ((piece.last || !is_grpc_reply(exchange_.response)) && !std::exchange(ended_, true)) {
      const SaleRequest request = end_of_use(request_, action_after_response(response(), refusals_));
      Pending<SaleResult> pending;
      service_.submit(sale_, request, pending);
      const SaleResult result = co_await pending;
      if (result.refusal && result.refusal->fault == Fault::redis)
        service_.retry_in_background(sale_, request, deadline_);
    }
    const bool delivered = co_await next().write(piece);
    co_return delivered;
  }

 private:
  std::optional<BackendOutcome> earlier_backend() const {
    return had_earlier_outcome_ ? std::nullopt : exchange_.backend.earlier_outcome;
  }

  OrderResponse response() const {
    const int status = order_status(exchange_.response);
    std::optional<BackendOutcome> backend = exchange_.backend_outcome();
    if (backend) backend->status = status;
    return {.status = status,
            .backend = backend,
            .earlier_backend = earlier_backend(),
            .entered_error_page = exchange_.routing.in_error_page != began_in_error_page_,
            .body_dropped = exchange_.request.body_dropped};
  }

  Exchange& exchange_;
  SaleService& service_;
  std::string_view sale_;
  SaleRequest request_;
  const std::set<int>& refusals_;
  Instant deadline_;
  bool had_earlier_outcome_ = exchange_.backend.earlier_outcome.has_value();
  bool began_in_error_page_ = exchange_.routing.in_error_page;
  bool ended_ = false;
};

struct CheckedToken {
  std::string sale;
  std::string user;
  std::string token;
  std::int64_t quantity = 0;
  std::string_view items;
  std::optional<TokenUse> use;
};

class OrderCheck final : public Handler {
 public:
  OrderCheck(const Options& options, PerWorker<SaleService> service, Duration order_timeout, Loader& loader)
      : service_(service),
        sale_(options, "sale", longest_sale_id, loader),
        user_(options, "user", longest_user, loader),
        token_(options, "token", longest_token, loader),
        confirms_(options.has("confirm")),
        order_timeout_(order_timeout) {
    const Argument* listed = options.find("refusals");
    if (listed && !confirms_) listed->fail(R"("refusals=" needs "confirm")");
    for (std::size_t at = 0; listed && at <= listed->text().size();) {
      const std::size_t end = std::min(listed->text().find(',', at), listed->text().size());
      refusals_.insert(static_cast<int>(listed->slice(at, end - at).integer(300, 599)));
      at = end + 1;
    }
  }

  Step run(Exchange& exchange) const override {
    // A 200 to HEAD or OPTIONS would spend the token for nothing, and passing such a request unchecked could place an
    // order.
    if (confirms_ && (exchange.request.is_head() || exchange.request.method == "OPTIONS"))
      return exchange.refuse_method("GET, POST, PUT, PATCH");
    std::optional<Error> error;
    const std::string_view sale = sale_.read(exchange, error);
    SaleRequest request{.action = Action::check,
                        .user_is_decoded = user_.is_decoded(),
                        .user = std::string{user_.read(exchange, error)},
                        .token = std::string{token_.read(exchange, error)}};
    if (error) return exchange.fail(*error);
    // After an internal redirect, this request may already be using the token.
    const CheckedToken* earlier = exchange.find<CheckedToken>();
    if (earlier && earlier->use) {
      const bool is_same = earlier->sale == sale && earlier->user == request.user && earlier->token == request.token;
      return is_same ? Verdict::next : exchange.fail(refusal_named("bad_token"));
    }
    return check(sale, std::move(request), exchange);
  }

 private:
  Task<Verdict> check(std::string_view sale, SaleRequest request, Exchange& exchange) const {
    SaleService& service = exchange.local(service_);
    if (confirms_) {
      request.action = Action::use;
      request.use_id = to_hex(random_bytes(8));
      request.use_timeout = order_timeout_;
    }
    Pending<SaleResult> pending;
    CallSpan span{exchange, Callee::redis, "sale"};
    service.submit(sale, request, pending);
    const SaleResult result = co_await pending;
    span.end(result.refusal && result.refusal->fault == Fault::redis);
    if (result.refusal == &outcome_unknown)
      service.retry_in_background(sale, end_of_use(request, Action::release), Clock::now() + order_timeout_);
    if (result.refusal) co_return refuse(*result.refusal, result.sale_state, Format::json, exchange);
    CheckedToken& checked = exchange.state<CheckedToken>();
    checked.sale = sale;
    checked.user = request.user;
    checked.token = request.token;
    checked.quantity = result.quantity;
    checked.items = exchange.arena.keep(result.items);
    exchange.backend.is_order = true;
    if (confirms_) {
      exchange.reply.add_filter(FilterStage::commit,
                                checked.use.emplace(exchange, service, sale, std::move(request), refusals_));
      exchange.ignore_client_abort = true;
    }
    co_return Verdict::next;
  }

  PerWorker<SaleService> service_;
  Parameter sale_;
  Parameter user_;
  Parameter token_;
  bool confirms_;
  std::set<int> refusals_;
  Duration order_timeout_;
};

}  // namespace

RouteBuilder::HandlerPtr make_check(const Directive& directive, PerWorker<SaleService> service, Duration order_timeout,
                                    Loader& loader) {
  const Options options{directive, 0, {"sale=", "user=", "token=", "refusals=", "confirm"}};
  return std::make_shared<OrderCheck>(options, service, order_timeout, loader);
}

Value checked_quantity(Exchange& exchange) {
  const CheckedToken* checked = exchange.outermost().find<CheckedToken>();
  return checked ? Value{exchange.arena.keep_integer(checked->quantity)} : std::nullopt;
}

Value checked_items(Exchange& exchange) {
  const CheckedToken* checked = exchange.outermost().find<CheckedToken>();
  return checked && !checked->items.empty() ? Value{checked->items} : std::nullopt;
}

}  // namespace sluice::features::seckill
