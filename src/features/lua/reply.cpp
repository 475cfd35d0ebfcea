#include "features/lua/reply.hpp"

#include "features/lua/run.hpp"
#include "sluice/http/not_modified.hpp"

namespace sluice::features::lua {
namespace {

bool client_has_it(const Exchange& exchange) {
  const Request& request = exchange.request;
  if (!request.is_get_or_head() || exchange.parent || exchange.routing.in_error_page) return false;
  return is_not_modified(request.headers, exchange.response.headers, ModifiedSince::exact);
}

}  // namespace

bool has_no_body(const Exchange& exchange) {
  return exchange.request.is_head() || !status_allows_body(exchange.response.status);
}

void Reply::begin() {
  if (std::exchange(has_begun_, true)) return;
  Exchange& exchange = *run_.context.exchange;
  Response& response = exchange.response;
  if (response.status == 0) response.status = 200;
  if (response.status == 200 && client_has_it(exchange)) {
    response.status = 304;
    response.content_length.reset();
    response.headers.remove("Content-Type");
  }
  response.reason = {};
  response.is_default_page = false;
  bytes_owed_ = response.content_length;
  if (run_.site.uses_default_type && !run_.context.chose_type && status_allows_body(response.status)) {
    response.headers.set("Content-Type", exchange.type_by_extension());
  }
}

void Reply::flush() {
  begin();
  const Vm::Leniency leniency{run_.vm()};
  if (!is_sending() && !has_failed_) sender_ = send();
}

void Reply::end() {
  if (!std::exchange(has_ended_, true)) flush();
}

void Reply::cut_to_length(std::string& piece) {
  if (!bytes_owed_) return;
  if (piece.size() > *bytes_owed_) piece.resize(*bytes_owed_);
  *bytes_owed_ -= piece.size();
}

Task<> Reply::send() {
  Exchange& exchange = *run_.context.exchange;
  std::string piece;
  bool is_last = false;
  do {
    piece.clear();
    piece.swap(unsent_);
    cut_to_length(piece);
    is_last = has_ended_;
    // Only closing the connection can tell the client that a body is shorter than it was said to be.
    const bool falls_short =
        is_last && exchange.reply.head_sent() && bytes_owed_.value_or(0) > 0 && !has_no_body(exchange);
    const bool is_sent = co_await exchange.reply.write(piece, is_last && !falls_short);
    has_failed_ = !is_sent || falls_short;
  } while (!has_failed_ && !is_last && (has_ended_ || !unsent_.empty()));
  for (const std::uint64_t waiter : std::exchange(waiters_, {})) run_.vm().wake(waiter);
}

Step Reply::conclude() {
  begin();
  if (sender_) return send_rest();
  Exchange& exchange = *run_.context.exchange;
  cut_to_length(unsent_);
  exchange.response.body = exchange.arena.keep(unsent_);
  return Verdict::respond;
}

Task<Verdict> Reply::send_rest() {
  end();
  co_await sender_;
  co_return has_failed_ ? Verdict::drop : Verdict::respond;
}

}  // namespace sluice::features::lua
