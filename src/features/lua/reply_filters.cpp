#include "features/lua/reply_filters.hpp"

namespace sluice::features::lua {
namespace {

class HeaderScript final : public ReplyFilter {
 public:
  explicit HeaderScript(BoundScript bound) : bound_(std::move(bound)) {}

  BodyFilter* open(Exchange& exchange) const override {
    ImmediateRun run{bound_, bound_.context_of(exchange)};
    bound_.start(run);
    // A failed filter may have been meant to hide something, so the original reply is not sent.
    if (error_of(run) || run.exit_status == ngx_error || run.exit_status > 999) return exchange.reply.replace(500);
    return run.exit_status >= 200 ? exchange.reply.replace(run.exit_status) : nullptr;
  }

 private:
  BoundScript bound_;
};

class ScriptedBody final : public BodyFilter {
 public:
  ScriptedBody(const BoundScript& bound, Exchange& exchange)
      : bound_(bound), exchange_(exchange), bytes_left_(exchange.response.content_length) {}

  Task<bool> write(Piece piece) override {
    if (has_failed_ || has_ended_) co_return !has_failed_;
    BodyChunk chunk{piece.data, piece.last};
    // As in nginx, a write that only sends the head or flushes does not reach the script.
    if ((!piece.data.empty() || piece.last) && !run_script(chunk)) co_return fail();
    has_ended_ = chunk.is_last || piece.last;
    if (std::exchange(is_first_, false) && has_ended_)
      bytes_left_ = exchange_.response.content_length = chunk.data.size();
    if (bytes_left_ && (has_ended_ ? chunk.data.size() != *bytes_left_ : chunk.data.size() > *bytes_left_)) {
      exchange_.log(Level::error,
                    bound_.script.label +
                        " changed the body's length, so a header filter must set ngx.header.content_length to nil");
      co_return fail();
    }
    if (bytes_left_) *bytes_left_ -= chunk.data.size();
    co_return co_await next().write({chunk.data, piece.flush, has_ended_});
  }

 private:
  bool run_script(BodyChunk& chunk) {
    ImmediateRun run{bound_, bound_.context_of(exchange_)};
    run.chunk = &chunk;
    bound_.start(run);
    return !error_of(run) && !(lua_gettop(run.stack()) > 0 && lua_tonumber(run.stack(), 1) == ngx_error);
  }

  bool fail() {
    exchange_.error = script_failed;
    has_failed_ = true;
    return false;
  }

  const BoundScript& bound_;
  Exchange& exchange_;
  std::optional<std::uint64_t> bytes_left_;
  bool is_first_ = true;
  bool has_ended_ = false;
  bool has_failed_ = false;
};

class BodyScript final : public ReplyFilter {
 public:
  explicit BodyScript(BoundScript bound) : bound_(std::move(bound)) {}

  BodyFilter* open(Exchange& exchange) const override {
    if (exchange.is_background || has_no_body(exchange)) return nullptr;
    return &exchange.make<ScriptedBody>(bound_, exchange);
  }

 private:
  BoundScript bound_;
};

}  // namespace

std::shared_ptr<const ReplyFilter> make_header_filter(BoundScript bound) {
  return std::make_shared<HeaderScript>(std::move(bound));
}

std::shared_ptr<const ReplyFilter> make_body_filter(BoundScript bound) {
  return std::make_shared<BodyScript>(std::move(bound));
}

}  // namespace sluice::features::lua
