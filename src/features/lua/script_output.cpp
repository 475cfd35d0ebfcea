#include "features/lua/script_output.hpp"

#include "features/lua/script_run.hpp"
#include "sluice/http/not_modified.hpp"
#include "sluice/net/stream.hpp"

namespace sluice::features::lua {
namespace {

bool client_copy_is_fresh(const Exchange& exchange, ModifiedSince rule) {
  const Request& request = exchange.request;
  if (!request.is_get_or_head() || exchange.parent || exchange.routing.in_error_page) return false;
  return is_not_modified(request.headers, exchange.response.headers, rule);
}

}  // namespace

bool has_no_body(const Exchange& exchange) {
  return exchange.request.is_head() || !status_allows_body(exchange.response.status);
}

void ScriptOutput::begin() {
  if (std::exchange(has_begun_, true)) return;
  Exchange& exchange = *run_.context.exchange;
  Response& response = exchange.response;
  if (response.status == 0) response.status = 200;
  if (response.status == 200 && client_copy_is_fresh(exchange, run_.location.modified_since)) {
    response.status = 304;
    response.content_length.reset();
    response.headers.remove("Content-Type");
  }
  response.reason = {};
  response.is_default_page = false;
  bytes_remaining_ = response.content_length;
  if (run_.location.uses_default_type && !run_.context.has_set_content_type && status_allows_body(response.status)) {
    response.headers.set("Content-Type", exchange.type_by_extension());
  }
}

void ScriptOutput::send_raw(Stream& connection) {
  raw_ = &connection;
  has_begun_ = true;
  int& status = run_.context.exchange->response.status;
  if (status == 0) status = 200;
}

void ScriptOutput::flush() {
  begin();
  const Vm::MemoryLimitSuspension no_memory_limit{run_.vm()};
  if (!is_sending() && !has_failed_) sender_ = send();
}

void ScriptOutput::end() {
  if (!std::exchange(has_ended_, true)) flush();
}

void ScriptOutput::truncate_to_content_length(std::string& piece) {
  if (!bytes_remaining_) return;
  if (piece.size() > *bytes_remaining_) piece.resize(*bytes_remaining_);
  *bytes_remaining_ -= piece.size();
}

Task<> ScriptOutput::send() {
  Exchange& exchange = *run_.context.exchange;
  std::string piece;
  bool is_last = false;
  do {
    piece.clear();
    piece.swap(unsent_);
    truncate_to_content_length(piece);
    is_last = has_ended_;
    // Only closing the connection can tell the client that the body is shorter than its Content-Length.
    const bool falls_short =
        is_last && exchange.reply.head_sent() && bytes_remaining_.value_or(0) > 0 && !has_no_body(exchange);
    if (raw_) {
      const Io result = co_await raw_->write(piece, {}, run_.location.send_timeout);
      has_failed_ = result != Io::ok;
    } else {
      const bool is_sent = co_await exchange.reply.write(piece, is_last && !falls_short);
      has_failed_ = !is_sent || falls_short;
    }
  } while (!has_failed_ && !is_last && (has_ended_ || !unsent_.empty()));
  exchange.stream().send_held_output();
  for (const std::uint64_t waiter : std::exchange(waiters_, {})) run_.vm().wake(waiter);
}

Step ScriptOutput::finalize() {
  begin();
  if (sender_ || raw_) return send_rest();
  Exchange& exchange = *run_.context.exchange;
  truncate_to_content_length(unsent_);
  exchange.response.body = exchange.arena.keep(unsent_);
  return Verdict::respond;
}

Task<Verdict> ScriptOutput::send_rest() {
  end();
  co_await sender_;
  co_return has_failed_ || raw_ ? Verdict::drop : Verdict::respond;
}

}  // namespace sluice::features::lua
