#include "features/auth/refusal_delay.hpp"

#include "sluice/net/loop.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::auth {
namespace {

class DelayedBody final : public BodyFilter {
 public:
  DelayedBody(Loop& loop, Duration delay) : loop_(loop), delay_(delay) {}

  Task<bool> write(Piece piece) override {
    if (delay_ > Duration{0}) co_await sleep_for(loop_, std::exchange(delay_, {}));
    co_return co_await next().write(piece);
  }

 private:
  Loop& loop_;
  Duration delay_;
};

class RefusalDelay final : public ReplyFilter {
 public:
  explicit RefusalDelay(Duration delay) : delay_(delay) {}

  BodyFilter* open(Exchange& exchange) const override {
    if (exchange.parent || !exchange.error || exchange.error->status != 401) return nullptr;
    return &exchange.make<DelayedBody>(exchange.worker->loop(), delay_);
  }

 private:
  Duration delay_;
};

}  // namespace

std::shared_ptr<const ReplyFilter> make_refusal_delay(Duration delay) { return std::make_shared<RefusalDelay>(delay); }

}  // namespace sluice::features::auth
