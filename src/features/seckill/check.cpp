#include "features/seckill/check.hpp"

#include <set>

#include "features/seckill/parameter.hpp"
#include "features/seckill/refusals.hpp"
#include "features/seckill/replies.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::seckill {
namespace {

// One request's use of a token, which ends before its reply's head goes out.
class Use final : public BodyFilter {
 public:
  Use(Exchange& exchange, Shop& shop, std::string_view sale, Wish wish, const std::set<int>& refusals)
      : exchange_(exchange),
        shop_(shop),
        sale_(sale),
        wish_(std::move(wish)),
        refusals_(refusals),
        lapse_(Clock::now() + Duration{wish_.amount}) {}
  ~Use() override {
    if (!ended_)
      shop_.insist(sale_, ending(exchange_.backend.was_reached || left_doubt() ? "assume" : "release"), lapse_);
  }

  Task<bool> write(Piece piece) override {
    if (!std::exchange(ended_, true)) {
      const Wish wish = ending(outcome());
      Pending<Answer> pending;
      shop_.ask(sale_, wish, pending);
      const Answer answer = co_await pending;
      if (answer.refusal && answer.refusal->fault == Fault::redis) shop_.insist(sale_, wish, lapse_);
    }
    const bool delivered = co_await next().write(piece);
    co_return delivered;
  }

 private:
  Wish ending(std::string_view action) const { return {action, wish_.user, wish_.token, wish_.key}; }

  // Only a refusal says that no order was placed.
  bool is_doubtful(const std::optional<BackendOutcome>& outcome) const {
    return outcome && (outcome->broke_off || (outcome->status / 100 != 4 && !refusals_.contains(outcome->status)));
  }

  bool left_doubt() const { return !had_earlier_outcome_ && is_doubtful(exchange_.backend.earlier_outcome); }

  std::string_view outcome() const {
    const Exchange& order = exchange_;
    const int status = order.response.status;
    const bool is_in_error_page = order.routing.in_error_page != began_in_error_page_;
    const std::optional<BackendOutcome>& earlier = order.backend.earlier_outcome;
    const bool follows_failure = is_in_error_page || (!had_earlier_outcome_ && earlier && earlier->status / 100 != 2);
    // The status of a page that follows a failure says nothing of the order, unless it sent the whole request on.
    const bool is_own_answer = !follows_failure || (order.backend.was_reached && !order.request.body_dropped);
    const bool is_success = status / 100 == 2 || (status == 303 && order.backend.was_reached);
    if (is_own_answer && is_success && !refusals_.contains(status)) return "confirm";

    return left_doubt() || (is_own_answer && is_doubtful(order.backend_outcome())) ? "assume" : "release";
  }

  Exchange& exchange_;
  Shop& shop_;
  std::string_view sale_;
  Wish wish_;
  const std::set<int>& refusals_;
  Instant lapse_;
  bool had_earlier_outcome_ = exchange_.backend.earlier_outcome.has_value();
  bool began_in_error_page_ = exchange_.routing.in_error_page;
  bool ended_ = false;
};

struct Checked {
  std::string token;
  std::int64_t quantity = 0;
  std::optional<Use> use;
};

class Check final : public Handler {
 public:
  Check(const Options& options, PerWorker<Shop> shop, Duration order_timeout, Loader& loader)
      : shop_(shop),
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
    // A 200 to either would use up the token for nothing, and passing them unchecked could place an order.
    if (confirms_ && (exchange.request.is_head() || exchange.request.method == "OPTIONS"))
      return exchange.refuse_method("GET, POST, PUT, PATCH");
    std::optional<Error> fault;
    const std::string_view sale = sale_.read(exchange, fault);
    Wish wish{"check", std::string{user_.read(exchange, fault)}, std::string{token_.read(exchange, fault)}};
    if (fault) return exchange.fail(*fault);
    wish.user_is_decoded = user_.is_decoded();
    // After an internal redirect, this request may be the one that is using it.
    const Checked* earlier = exchange.find<Checked>();
    if (earlier && earlier->use && earlier->token == wish.token) return Verdict::next;
    if (earlier && earlier->use) return exchange.fail(refusal_named("bad_token"));
    return check(sale, std::move(wish), exchange);
  }

 private:
  Task<Verdict> check(std::string_view sale, Wish wish, Exchange& exchange) const {
    Shop& shop = exchange.local(shop_);
    if (confirms_)
      wish = {"use", wish.user, wish.token, to_hex(random_bytes(8)), order_timeout_.count(), wish.user_is_decoded};
    Pending<Answer> pending;
    shop.ask(sale, wish, pending);
    const Answer answer = co_await pending;
    if (answer.refusal == &outcome_unknown)
      shop.insist(sale, {"release", wish.user, wish.token, wish.key}, Clock::now() + order_timeout_);
    if (answer.refusal) co_return refuse(*answer.refusal, answer.standing, Format::usual, exchange);
    Checked& checked = exchange.state<Checked>();
    checked.token = wish.token;
    checked.quantity = answer.quantity;
    exchange.backend.is_order = true;
    if (confirms_) {
      exchange.reply.add_filter(FilterStage::commit,
                                checked.use.emplace(exchange, shop, sale, std::move(wish), refusals_));
      exchange.ignore_client_abort = true;
    }
    co_return Verdict::next;
  }

  PerWorker<Shop> shop_;
  Parameter sale_;
  Parameter user_;
  Parameter token_;
  bool confirms_;
  std::set<int> refusals_;
  Duration order_timeout_;
};

}  // namespace

RouteBuilder::HandlerPtr make_check(const Directive& directive, PerWorker<Shop> shop, Duration order_timeout,
                                    Loader& loader) {
  const Options options{directive, 0, {"sale=", "user=", "token=", "refusals=", "confirm"}};
  return std::make_shared<Check>(options, shop, order_timeout, loader);
}

Value checked_quantity(Exchange& exchange) {
  const Checked* checked = exchange.outermost().find<Checked>();
  return checked ? Value{exchange.arena.keep_integer(checked->quantity)} : std::nullopt;
}

}  // namespace sluice::features::seckill
