#include "sluice/pipeline/trace.hpp"

#include <random>

#include <fmt/compile.h>

#include "sluice/http/connection_options.hpp"

namespace sluice {

Trace* Trace::find_sampled(const Exchange& exchange) {
  auto* trace = exchange.outermost().find<Trace>();
  return trace && trace->is_sampled_ ? trace : nullptr;
}

std::uint64_t Trace::new_id() {
  thread_local std::mt19937_64 random = [] {
    std::random_device device;
    std::seed_seq seed{device(), device(), device(), device(), device(), device()};
    return std::mt19937_64{seed};
  }();
  return std::max<std::uint64_t>(random(), 1);
}

void Trace::inject(std::uint64_t span, Exchange& exchange) const {
  constexpr std::size_t size = 55;
  char* text = exchange.arena.allocate_text(size);
  fmt::format_to(text, FMT_COMPILE("00-{:016x}{:016x}-{:016x}-0{}"), id[0], id[1], span, is_sampled_ ? '1' : '0');
  Headers& headers = exchange.request.headers;
  headers.set("traceparent", {text, size});
  if (const std::optional<std::string> others = connection_options_without(headers, "traceparent"))
    headers.set("Connection", exchange.arena.keep(*others));
}

void CallSpan::begin(Callee callee, std::string_view name) {
  constexpr std::size_t longest_name = 128;
  index_ = trace_->calls.size();
  if (index_ < Trace::most_calls) {
    trace_->calls.push_back({callee, std::string{name.substr(0, longest_name)}, Trace::new_id()});
  } else {
    ++std::exchange(trace_, nullptr)->dropped_calls;
  }
}

}  // namespace sluice
