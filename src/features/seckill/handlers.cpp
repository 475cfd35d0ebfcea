#include "features/seckill/handlers.hpp"

#include "features/seckill/items.hpp"
#include "features/seckill/parameter.hpp"
#include "features/seckill/refusals.hpp"
#include "features/seckill/replies.hpp"
#include "sluice/pipeline/feature.hpp"
#include "sluice/pipeline/fields.hpp"
#include "sluice/pipeline/sale_gates.hpp"
#include "sluice/pipeline/trace.hpp"

namespace sluice::features::seckill {
namespace {

constexpr std::size_t longest_key = 1024;

Task<Verdict> submit_and_reply(SaleService& service, std::string_view sale, SaleRequest request, Format format,
                               Exchange& exchange) {
  const bool wants_status = request.action == Action::status;
  Pending<SaleResult> pending;
  service.submit(sale, std::move(request), pending);
  CallSpan span{exchange, Callee::redis, "sale"};
  const SaleResult result = co_await pending;
  span.end(result.refusal && result.refusal->fault == Fault::redis);
  co_return wants_status && !result.refusal ? reply_with_status(result.sale_state, exchange)
                                            : reply(result, format, exchange);
}

class Claim final : public Handler {
 public:
  Claim(const Options& options, PerWorker<SaleService> service, Loader& loader)
      : service_(service),
        sale_(options, "sale", longest_sale_id, loader),
        user_(options, "user", longest_user, loader),
        gates_(*loader.providers<SaleGates>().front()) {
    if (const Argument* items = options.find("items")) items_ = loader.compile_exact(*items);
    if (options.has("quantity")) quantity_.emplace(options, "quantity", 64, loader);
    if (const Argument* format = options.find("format"))
      format_ = static_cast<Format>(format->one_of({"json", "resp"}));
  }

  Step run(Exchange& exchange) const override {
    if (exchange.request.method != "POST") return exchange.refuse_method("POST");
    exchange.response.headers.add("Cache-Control", "no-store");
    std::optional<Error> error;
    const std::string_view sale = sale_.read(exchange, error);
    const std::string_view user = user_.read(exchange, error);
    Basket basket = read_basket(exchange, error);
    const std::string_view key = exchange.request.headers.find("Idempotency-Key").value_or("");
    if (key.size() > longest_key) error = errors::bad_request.saying("Idempotency-Key is longer than 1024 bytes");
    if (error) return refuse(*error, {}, format_, exchange);

    SaleService& service = exchange.local(service_);
    if (const SoldOutCache::Entry* cached = service.sold_out_cache.find(sale);
        cached && !may_have_won(*cached, user, exchange)) {
      service.counters.refused_locally->add();
      return refuse(refusal_named(name_of(cached->sale_state.phase)), cached->sale_state, format_, exchange);
    }
    SaleRequest request{.action = Action::claim,
                        .user_is_decoded = user_.is_decoded(),
                        .user = std::string{user},
                        .quantity = basket.quantity,
                        .items = std::move(basket.items)};
    // The key uses the undecoded user, as storage format 1 did, since a retry encodes the user as the first try did. A
    // header cannot contain a line feed, so the separator is unambiguous.
    if (!key.empty())
      request.idempotency_key.append(key).append("\n").append(user_.is_decoded() ? user_.read_undecoded(exchange)
                                                                                 : user);
    if (const SaleGate* gate = gates_.gate_of(sale)) return pass_gate(*gate, sale, std::move(request), exchange);
    return submit_and_reply(service, sale, std::move(request), format_, exchange);
  }

 private:
  // One location may serve sales with items and sales without.
  Basket read_basket(Exchange& exchange, std::optional<Error>& error) const {
    try {
      const std::string_view items = items_ && !error ? items_->render_for_storage(exchange) : "";
      if (!items.empty()) return Basket::parse(items);
    } catch (const BadInput& cause) {
      error = Error{400, cause.label, exchange.arena.keep(cause.what())};
    }
    const std::int64_t quantity = quantity_ ? parse_integer(quantity_->read(exchange, error)).value_or(0) : 1;
    if (!error && (quantity < 1 || quantity > largest_quantity))
      error = quantity_->invalid("must be a whole number from 1 to 1000000", exchange);
    return {"", quantity};
  }

  Task<Verdict> pass_gate(const SaleGate& gate, std::string_view sale, SaleRequest request, Exchange& exchange) const {
    const SaleGate::Answer answer = co_await gate.ask(exchange);
    if (answer.refusal) co_return refuse(*answer.refusal, {}, format_, exchange);
    request.place = answer.place;
    const Task<Verdict> claiming =
        submit_and_reply(exchange.local(service_), sale, std::move(request), format_, exchange);
    co_return co_await claiming;
  }

  bool may_have_won(const SoldOutCache::Entry& cached, std::string_view user, Exchange& exchange) const {
    if (cached.winners->may_include(user)) return true;
    if (!user_.is_decoded() || is_plain_form_text(exchange.request.args)) return false;
    const std::string_view in_format_1 = user_.read_undecoded(exchange);
    return in_format_1 != user && cached.winners->may_include(in_format_1);
  }

  PerWorker<SaleService> service_;
  Parameter sale_;
  Parameter user_;
  const SaleGates& gates_;
  std::optional<Parameter> quantity_;
  std::optional<Template> items_;
  Format format_ = Format::json;
};

class Status final : public Handler {
 public:
  Status(const Options& options, PerWorker<SaleService> service, Loader& loader)
      : service_(service), sale_(options, "sale", longest_sale_id, loader) {}

  Step run(Exchange& exchange) const override {
    if (!exchange.request.is_get_or_head()) return exchange.refuse_method("GET, HEAD");
    exchange.response.headers.add("Cache-Control", "no-store");
    std::optional<Error> error;
    const std::string_view sale = sale_.read(exchange, error);
    if (error) return exchange.fail(*error);
    SaleService& service = exchange.local(service_);
    if (const SoldOutCache::Entry* cached = service.sold_out_cache.find(sale))
      return reply_with_status(cached->current_state(), exchange);
    return submit_and_reply(service, sale, {.action = Action::status}, Format::json, exchange);
  }

 private:
  PerWorker<SaleService> service_;
  Parameter sale_;
};

class Settlement final : public Handler {
 public:
  Settlement(Action action, const Options& options, PerWorker<SaleService> service, Loader& loader)
      : action_(action),
        service_(service),
        sale_(options, "sale", longest_sale_id, loader),
        user_(options, "user", longest_user, loader),
        token_(options, "token", longest_token, loader) {}

  Step run(Exchange& exchange) const override {
    if (exchange.request.method != "POST") return exchange.refuse_method("POST");
    std::optional<Error> error;
    const std::string_view sale = sale_.read(exchange, error);
    SaleRequest request{.action = action_,
                        .user_is_decoded = user_.is_decoded(),
                        .user = std::string{user_.read(exchange, error)},
                        .token = std::string{token_.read(exchange, error)}};
    if (error) return exchange.fail(*error);
    return submit_and_reply(exchange.local(service_), sale, std::move(request), Format::json, exchange);
  }

 private:
  Action action_;
  PerWorker<SaleService> service_;
  Parameter sale_;
  Parameter user_;
  Parameter token_;
};

}  // namespace

RouteBuilder::HandlerPtr make_claim(const Directive& directive, PerWorker<SaleService> service, Loader& loader) {
  return std::make_shared<Claim>(Options{directive, 0, {"sale=", "user=", "quantity=", "items=", "format="}}, service,
                                 loader);
}

RouteBuilder::HandlerPtr make_status(const Directive& directive, PerWorker<SaleService> service, Loader& loader) {
  return std::make_shared<Status>(Options{directive, 0, {"sale="}}, service, loader);
}

RouteBuilder::HandlerPtr make_settlement(Action action, const Directive& directive, PerWorker<SaleService> service,
                                         Loader& loader) {
  return std::make_shared<Settlement>(action, Options{directive, 0, {"sale=", "user=", "token="}}, service, loader);
}

}  // namespace sluice::features::seckill
