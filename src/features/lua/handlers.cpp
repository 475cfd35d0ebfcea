#include "features/lua/handlers.hpp"

#include "features/lua/native.hpp"
#include "features/lua/timers.hpp"

namespace sluice::features::lua {
namespace {

constexpr Error script_failed{500, "lua_error", "Internal Server Error", Fault::gateway};
constexpr int ngx_error = -1;

Context& context_of(Exchange& exchange, const Placement& placement) {
  Context& context = exchange.state<Context>();
  if (context.vm) return context;
  context.exchange = &exchange;
  context.vm = exchange.local(placement.tenancy).vm.get();
  if (placement.site->caches_code) return context;
  context.own_vm = std::make_shared<Vm>(placement.program, false);
  const std::optional<std::string> failure = context.own_vm->prepare(placement.program->init);
  if (failure) exchange.log(Level::error, *failure);
  context.own_vm->attach(*exchange.worker, context.vm->worker_number());
  context.vm = context.own_vm.get();
  return context;
}

// Runs the script until it ends or waits.
void start(Run& run, const Script& script) {
  if (const std::optional<int> status = run.vm().push(script, run.context.exchange, run.stack())) {
    run.refusal = *status == 404 ? errors::not_found : script_failed;
    return run.cut_short(Run::Ending::refused);
  }
  run.start(0);
}

// Absent unless the request must fail.
std::optional<Error> error_of(const Run& run) {
  if (run.ending == Run::Ending::failed) return script_failed;
  return run.ending == Run::Ending::refused ? run.refusal : std::nullopt;
}

Verdict default_page(int status, Exchange& exchange) {
  if (status > 999) return exchange.fail(script_failed);
  if (status >= 400) return exchange.fail(status);
  exchange.respond(status, "");
  exchange.response.is_default_page = true;
  return Verdict::respond;
}

Step conclude_exit(Run& run, Exchange& exchange) {
  const int status = run.exit_status;
  if (status == ngx_error || status == 408 || status == 444 || status == 499) {
    if (run.reply.has_ended()) return run.reply.conclude();
    if (!exchange.reply.head_sent()) exchange.response.status = status == ngx_error ? 500 : status;
    return Verdict::drop;
  }
  if (run.reply.has_begun()) {
    if (status >= 300 && status != exchange.response.status) {
      run.log(Level::error,
              fmt::format("attempt to set status {} via ngx.exit after sending out the response status {}", status,
                          exchange.response.status));
    }
    return run.reply.conclude();
  }
  if (status >= 300 || status == 204) return default_page(status, exchange);
  if (status < 200 && run.phase != Phase::content) return Verdict::next;
  if (status >= 200 && exchange.response.status == 0) exchange.response.status = status;
  return run.reply.conclude();
}

Step conclude(Run& run, Exchange& exchange) {
  if (const std::optional<Error> error = error_of(run)) {
    return run.reply.has_ended() ? run.reply.conclude() : exchange.fail(*error);
  }
  if (run.ending == Run::Ending::rerouted) {
    // What the next location answers says nothing of a write that the script has made.
    if (exchange.backend.subrequest_wrote) exchange.backend.earlier_outcome = {200};
    return Verdict::reroute;
  }
  if (run.ending == Run::Ending::exited) return conclude_exit(run, exchange);
  return run.phase == Phase::content || run.reply.has_begun() ? run.reply.conclude() : Verdict::next;
}

class ScriptHandler final : public Handler {
 public:
  explicit ScriptHandler(Placement placement)
      : placement_(std::move(placement)), name_(fmt::format("{}_by_lua", name_of(placement_.script.phase))) {}

  Step run(Exchange& exchange) const override { return serve(exchange); }

 private:
  Task<Verdict> serve(Exchange& exchange) const {
    const Site& site = *placement_.site;
    if (site.needs_body) {
      const std::optional<Error> error = co_await exchange.body.load();
      if (error) co_return exchange.fail(*error);
    }
    const bool is_content = placement_.script.phase == Phase::content;
    // Either may have looked at who is asking, or acted on the request.
    if (!is_content) exchange.client.checked_by |= source::script;
    if (is_content && !exchange.routing.in_error_page) exchange.backend.was_reached = true;
    Run run{context_of(exchange, placement_), site, placement_.script.phase, placement_.script.place};
    start(run, placement_.script);
    if (!run.is_over()) {
      exchange.set_in_script(!site.stops_if_client_leaves);
      exchange.cancel_if_client_leaves();
      co_await run.finish();
      exchange.set_in_script(false);
    }
    const Step conclusion = conclude(run, exchange);
    const Verdict verdict = co_await conclusion;
    if (verdict == Verdict::respond) exchange.answered_by = name_;
    co_return verdict;
  }

  Placement placement_;
  std::string name_;
};

class ScriptFilter final : public ReplyFilter {
 public:
  explicit ScriptFilter(Placement placement) : placement_(std::move(placement)) {}

  BodyFilter* open(Exchange& exchange) const override {
    Context& context = context_of(exchange, placement_);
    const Vm::Leniency leniency{*context.vm};
    Run run{context, *placement_.site, placement_.script.phase, placement_.script.place};
    start(run, placement_.script);
    // A filter that fails may have been meant to hide something, so the reply does not go out.
    if (error_of(run) || run.exit_status == ngx_error || run.exit_status > 999) return exchange.reply.replace(500);
    return run.exit_status >= 300 ? exchange.reply.replace(run.exit_status) : nullptr;
  }

 private:
  Placement placement_;
};

class ScriptLogHandler final : public LogHandler {
 public:
  explicit ScriptLogHandler(Placement placement) : placement_(std::move(placement)) {}

  void run(Exchange& exchange) const override {
    Context& context = context_of(exchange, placement_);
    const Vm::Leniency leniency{*context.vm};
    Run run{context, *placement_.site, placement_.script.phase, placement_.script.place};
    start(run, placement_.script);
  }

 private:
  Placement placement_;
};

}  // namespace

Tenancy::~Tenancy() {
  if (!vm) return;
  vm->timers().hurry();
  Vm::retire(std::move(vm));
}

std::shared_ptr<const Handler> make_handler(Placement placement) {
  return std::make_shared<ScriptHandler>(std::move(placement));
}

std::shared_ptr<const ReplyFilter> make_header_filter(Placement placement) {
  return std::make_shared<ScriptFilter>(std::move(placement));
}

std::shared_ptr<const LogHandler> make_log_handler(Placement placement) {
  return std::make_shared<ScriptLogHandler>(std::move(placement));
}

RewriteStep make_assignment(Placement placement, const Variable& variable, std::vector<Template> arguments) {
  return [placement = std::move(placement), &variable, arguments = std::move(arguments)](Exchange& exchange) {
    Run run{context_of(exchange, placement), *placement.site, Phase::set, placement.script.place};
    run.arguments = arguments;
    start(run, placement.script);
    if (error_of(run)) return exchange.fail(script_failed);
    variable.write(exchange, lua_isstring(run.stack(), 1) != 0 ? exchange.arena.keep(text_at(run.stack(), 1)) : "");
    return Verdict::next;
  };
}

}  // namespace sluice::features::lua
