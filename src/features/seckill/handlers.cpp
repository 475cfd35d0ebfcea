#include "features/seckill/handlers.hpp"

#include "features/seckill/parameter.hpp"
#include "features/seckill/refusals.hpp"
#include "features/seckill/replies.hpp"

namespace sluice::features::seckill {
namespace {

constexpr std::int64_t largest_quantity = 1'000'000;
constexpr std::size_t longest_key = 1024;

Standing as_of_now(const Crowd::Closed& closed) {
  Standing standing = closed.standing;
  standing.now += std::chrono::duration_cast<Duration>(Clock::now() - closed.seen).count();
  return standing;
}

Task<Verdict> ask_and_reply(Shop& shop, std::string_view sale, Wish wish, Format format, Exchange& exchange) {
  const bool wants_status = wish.action == "status";
  Pending<Answer> pending;
  shop.ask(sale, std::move(wish), pending);
  const Answer answer = co_await pending;
  co_return wants_status && !answer.refusal ? reply_with_status(answer.standing, exchange)
                                            : reply(answer, format, exchange);
}

class Claim final : public Handler {
 public:
  Claim(const Options& options, PerWorker<Shop> shop, Loader& loader)
      : shop_(shop), sale_(options, "sale", longest_sale_id, loader), user_(options, "user", longest_user, loader) {
    if (options.has("quantity")) quantity_.emplace(options, "quantity", 64, loader);
    if (const Argument* format = options.find("format"))
      format_ = static_cast<Format>(format->one_of({"json", "resp"}));
  }

  Step run(Exchange& exchange) const override {
    if (exchange.request.method != "POST") return exchange.refuse_method("POST");
    exchange.response.headers.add("Cache-Control", "no-store");
    std::optional<Error> fault;
    const std::string_view sale = sale_.read(exchange, fault);
    const std::string_view user = user_.read(exchange, fault);
    const std::int64_t quantity = quantity_ ? parse_integer(quantity_->read(exchange, fault)).value_or(0) : 1;
    if (!fault && (quantity < 1 || quantity > largest_quantity))
      fault = quantity_->bad("must be a whole number from 1 to 1000000", exchange);
    const std::string_view key = exchange.request.headers.find("Idempotency-Key").value_or("");
    if (key.size() > longest_key) fault = errors::bad_request.saying("Idempotency-Key is longer than 1024 bytes");
    if (fault) return refuse(*fault, {}, format_, exchange);

    Shop& shop = exchange.local(shop_);
    if (const Crowd::Closed* closed = shop.crowd.recall(sale); closed && !may_have_won(*closed, user, exchange)) {
      shop.counters.refused_locally->add();
      return refuse(refusal_named(closed->standing.state), closed->standing, format_, exchange);
    }
    Wish wish{"claim", std::string{user}, "", "", quantity, user_.is_decoded()};
    // A retry spells its user as the first try did, and so as format 1 did. A header cannot hold a line feed, so no
    // two pairs run together.
    if (!key.empty())
      wish.key.append(key).append("\n").append(user_.is_decoded() ? user_.read_undecoded(exchange) : user);
    return ask_and_reply(shop, sale, std::move(wish), format_, exchange);
  }

 private:
  bool may_have_won(const Crowd::Closed& closed, std::string_view user, Exchange& exchange) const {
    if (closed.winners->may_include(user)) return true;
    if (!user_.is_decoded() || is_plain_form_text(exchange.request.args)) return false;
    const std::string_view in_format_1 = user_.read_undecoded(exchange);
    return in_format_1 != user && closed.winners->may_include(in_format_1);
  }

  PerWorker<Shop> shop_;
  Parameter sale_;
  Parameter user_;
  std::optional<Parameter> quantity_;
  Format format_ = Format::usual;
};

class Status final : public Handler {
 public:
  Status(const Options& options, PerWorker<Shop> shop, Loader& loader)
      : shop_(shop), sale_(options, "sale", longest_sale_id, loader) {}

  Step run(Exchange& exchange) const override {
    if (!exchange.request.is_get_or_head()) return exchange.refuse_method("GET, HEAD");
    exchange.response.headers.add("Cache-Control", "no-store");
    std::optional<Error> fault;
    const std::string_view sale = sale_.read(exchange, fault);
    if (fault) return exchange.fail(*fault);
    Shop& shop = exchange.local(shop_);
    if (const Crowd::Closed* closed = shop.crowd.recall(sale)) return reply_with_status(as_of_now(*closed), exchange);
    return ask_and_reply(shop, sale, {"status"}, Format::usual, exchange);
  }

 private:
  PerWorker<Shop> shop_;
  Parameter sale_;
};

class Settlement final : public Handler {
 public:
  Settlement(std::string_view action, const Options& options, PerWorker<Shop> shop, Loader& loader)
      : action_(action),
        shop_(shop),
        sale_(options, "sale", longest_sale_id, loader),
        user_(options, "user", longest_user, loader),
        token_(options, "token", longest_token, loader) {}

  Step run(Exchange& exchange) const override {
    if (exchange.request.method != "POST") return exchange.refuse_method("POST");
    std::optional<Error> fault;
    const std::string_view sale = sale_.read(exchange, fault);
    Wish wish{action_, std::string{user_.read(exchange, fault)}, std::string{token_.read(exchange, fault)}};
    if (fault) return exchange.fail(*fault);
    wish.user_is_decoded = user_.is_decoded();
    return ask_and_reply(exchange.local(shop_), sale, std::move(wish), Format::usual, exchange);
  }

 private:
  std::string_view action_;
  PerWorker<Shop> shop_;
  Parameter sale_;
  Parameter user_;
  Parameter token_;
};

}  // namespace

RouteBuilder::HandlerPtr make_claim(const Directive& directive, PerWorker<Shop> shop, Loader& loader) {
  return std::make_shared<Claim>(Options{directive, 0, {"sale=", "user=", "quantity=", "format="}}, shop, loader);
}

RouteBuilder::HandlerPtr make_status(const Directive& directive, PerWorker<Shop> shop, Loader& loader) {
  return std::make_shared<Status>(Options{directive, 0, {"sale="}}, shop, loader);
}

RouteBuilder::HandlerPtr make_settlement(std::string_view action, const Directive& directive, PerWorker<Shop> shop,
                                         Loader& loader) {
  return std::make_shared<Settlement>(action, Options{directive, 0, {"sale=", "user=", "token="}}, shop, loader);
}

}  // namespace sluice::features::seckill
