#include "features/lua/phase_handlers.hpp"

#include "features/lua/binding.hpp"

namespace sluice::features::lua {
namespace {

constexpr Error script_failed{500, "lua_error", "Internal Server Error", Fault::gateway};
constexpr int ngx_error = -1;

RequestContext& context_of(Exchange& exchange, const BoundScript& bound) {
  RequestContext& context = exchange.state<RequestContext>();
  if (context.vm) return context;
  context.exchange = &exchange;
  context.vm = exchange.local(bound.worker_vm).vm.get();
  if (bound.location->caches_code) return context;
  context.own_vm = std::make_shared<Vm>(bound.config, false);
  const std::optional<std::string> failure = context.own_vm->run_init_script(bound.config->init);
  if (failure) exchange.log(Level::error, *failure);
  context.own_vm->attach(*exchange.worker, context.vm->worker_number());
  context.vm = context.own_vm.get();
  return context;
}

// Runs the script until it ends or waits.
void start(ScriptRun& run, const Script& script) {
  if (const std::optional<int> status = run.vm().push(script, run.context.exchange, run.stack())) {
    run.refusal = *status == 404 ? errors::not_found : script_failed;
    return run.terminate(ScriptRun::ExitReason::refused);
  }
  run.start(0);
}

// Returns the error that the request must fail with, if any.
std::optional<Error> error_of(const ScriptRun& run) {
  if (run.exit_reason == ScriptRun::ExitReason::failed) return script_failed;
  return run.exit_reason == ScriptRun::ExitReason::refused ? run.refusal : std::nullopt;
}

Verdict default_page(int status, Exchange& exchange) {
  if (status > 999) return exchange.fail(script_failed);
  if (status >= 400) return exchange.fail(status);
  exchange.respond(status, "");
  exchange.response.is_default_page = true;
  return Verdict::respond;
}

Step finalize_exit(ScriptRun& run, Exchange& exchange) {
  const int status = run.exit_status;
  if (status == ngx_error || status == 408 || status == 444 || status == 499) {
    if (run.output.has_ended()) return run.output.finalize();
    if (!exchange.reply.head_sent()) exchange.response.status = status == ngx_error ? 500 : status;
    return Verdict::drop;
  }
  if (run.output.has_begun()) {
    if (status >= 300 && status != exchange.response.status) {
      exchange.response.may_be_cut_short = true;
      run.log(Level::error,
              fmt::format("attempt to set status {} via ngx.exit after sending out the response status {}", status,
                          exchange.response.status));
    }
    return run.output.finalize();
  }
  if (status >= 300 || status == 204) return default_page(status, exchange);
  exchange.client.check_abstained = status != 0;  // Of the codes that go on, only ngx.OK grants access.
  if (status < 200 && run.phase != Phase::content) return Verdict::next;
  if (status >= 200 && exchange.response.status == 0) exchange.response.status = status;
  return run.output.finalize();
}

Step finalize(ScriptRun& run, Exchange& exchange) {
  if (const std::optional<Error> error = error_of(run)) {
    return run.output.has_ended() ? run.output.finalize() : exchange.fail(*error);
  }
  if (run.exit_reason == ScriptRun::ExitReason::rerouted) {
    // The next location's reply will not show that the script's subrequest has made a write.
    if (exchange.backend.subrequest_wrote) exchange.backend.earlier_outcome = {200};
    return Verdict::reroute;
  }
  if (run.exit_reason == ScriptRun::ExitReason::exited) return finalize_exit(run, exchange);
  return run.phase == Phase::content || run.output.has_begun() ? run.output.finalize() : Verdict::next;
}

class ScriptHandler final : public Handler {
 public:
  explicit ScriptHandler(BoundScript bound)
      : bound_(std::move(bound)), name_(fmt::format("{}_by_lua", name_of(bound_.script.phase))) {}

  Step run(Exchange& exchange) const override { return serve(exchange); }

 private:
  Task<Verdict> serve(Exchange& exchange) const {
    const LocationConfig& location = *bound_.location;
    if (location.needs_body) {
      const std::optional<Error> error = co_await exchange.body.load();
      if (error) co_return exchange.fail(*error);
    }
    const bool is_content = bound_.script.phase == Phase::content;
    // A rewrite or access script may authenticate the client, and a content script may act on the request.
    if (!is_content) exchange.client.checked_by |= source::script;
    if (is_content && !exchange.routing.in_error_page) exchange.backend.was_reached = true;
    ScriptRun run{context_of(exchange, bound_), location, bound_.script.phase, bound_.script.label};
    start(run, bound_.script);
    if (!run.is_over()) {
      exchange.set_in_script(!location.checks_client_abort);
      exchange.cancel_if_client_leaves();
      co_await run.finish();
      exchange.set_in_script(false);
    }
    const Step final_step = finalize(run, exchange);
    const Verdict verdict = co_await final_step;
    if (verdict == Verdict::respond) exchange.answered_by = name_;
    co_return verdict;
  }

  BoundScript bound_;
  std::string name_;
};

class ScriptFilter final : public ReplyFilter {
 public:
  explicit ScriptFilter(BoundScript bound) : bound_(std::move(bound)) {}

  BodyFilter* open(Exchange& exchange) const override {
    RequestContext& context = context_of(exchange, bound_);
    const Vm::MemoryLimitSuspension no_memory_limit{*context.vm};
    ScriptRun run{context, *bound_.location, bound_.script.phase, bound_.script.label};
    start(run, bound_.script);
    // A failed filter may have been meant to hide something, so the original reply is not sent.
    if (error_of(run) || run.exit_status == ngx_error || run.exit_status > 999) return exchange.reply.replace(500);
    return run.exit_status >= 300 ? exchange.reply.replace(run.exit_status) : nullptr;
  }

 private:
  BoundScript bound_;
};

class ScriptLogHandler final : public LogHandler {
 public:
  explicit ScriptLogHandler(BoundScript bound) : bound_(std::move(bound)) {}

  void run(Exchange& exchange) const override {
    RequestContext& context = context_of(exchange, bound_);
    const Vm::MemoryLimitSuspension no_memory_limit{*context.vm};
    ScriptRun run{context, *bound_.location, bound_.script.phase, bound_.script.label};
    start(run, bound_.script);
  }

 private:
  BoundScript bound_;
};

}  // namespace

std::shared_ptr<const Handler> make_handler(BoundScript bound) {
  return std::make_shared<ScriptHandler>(std::move(bound));
}

std::shared_ptr<const ReplyFilter> make_header_filter(BoundScript bound) {
  return std::make_shared<ScriptFilter>(std::move(bound));
}

std::shared_ptr<const LogHandler> make_log_handler(BoundScript bound) {
  return std::make_shared<ScriptLogHandler>(std::move(bound));
}

RewriteStep make_assignment(BoundScript bound, const Variable& variable, std::vector<Template> arguments) {
  return [bound = std::move(bound), &variable, arguments = std::move(arguments)](Exchange& exchange) {
    ScriptRun run{context_of(exchange, bound), *bound.location, Phase::set, bound.script.label};
    run.arguments = arguments;
    start(run, bound.script);
    if (error_of(run)) return exchange.fail(script_failed);
    variable.write(exchange, lua_isstring(run.stack(), 1) != 0 ? exchange.arena.keep(text_at(run.stack(), 1)) : "");
    return Verdict::next;
  };
}

}  // namespace sluice::features::lua
