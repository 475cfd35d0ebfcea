#include "features/lua/phase_handlers.hpp"

#include "features/lua/binding.hpp"

namespace sluice::features::lua {
namespace {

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
  if (run.output.is_raw()) return run.output.finalize();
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
      const std::optional<Error> error = co_await exchange.body.load_or_buffer();
      if (error) co_return exchange.fail(*error);
    }
    const bool is_content = bound_.script.phase == Phase::content;
    // A rewrite or access script may authenticate the client, and a content script may act on the request.
    if (!is_content) exchange.client.checked_by |= source::script;
    if (is_content && !exchange.routing.in_error_page) exchange.backend.was_reached = true;
    ScriptRun run{bound_.context_of(exchange), location, bound_.script.phase, bound_.script.label};
    bound_.start(run);
    if (!run.is_over()) {
      exchange.set_in_script(!location.checks_client_abort || run.has_abort_handler);
      exchange.cancel_if_client_leaves();
      co_await run.finish();
      exchange.set_in_script(false);
    }
    run.close_request_socket();
    const Step final_step = finalize(run, exchange);
    const Verdict verdict = co_await final_step;
    if (verdict == Verdict::respond) exchange.answered_by = name_;
    co_return verdict;
  }

  BoundScript bound_;
  std::string name_;
};

class ScriptBalancer final : public upstream::Balancer {
 public:
  explicit ScriptBalancer(BoundScript bound) : bound_(std::move(bound)) {}

  std::optional<Error> choose(Exchange& exchange, upstream::Balancing& balancing) const override {
    ImmediateRun run{bound_, bound_.context_of(exchange)};
    run.balancing = &balancing;
    bound_.start(run);
    if (error_of(run) || run.exit_status == 0) return error_of(run);
    if (run.exit_status < 400 || run.exit_status > 999) return script_failed;
    return Error{run.exit_status, "no_server_chosen", "the balancer chose no server", Fault::gateway};
  }

 private:
  BoundScript bound_;
};

class ScriptLogHandler final : public LogHandler {
 public:
  explicit ScriptLogHandler(BoundScript bound) : bound_(std::move(bound)) {}

  void run(Exchange& exchange) const override {
    if (!exchange.local(bound_.worker_vm).usable_vm()) return;
    exchange.stream().send_held_output();
    ImmediateRun run{bound_, bound_.context_of(exchange)};
    bound_.start(run);
  }

 private:
  BoundScript bound_;
};

}  // namespace

std::shared_ptr<const Handler> make_handler(BoundScript bound) {
  return std::make_shared<ScriptHandler>(std::move(bound));
}

std::shared_ptr<const upstream::Balancer> make_balancer(BoundScript bound) {
  return std::make_shared<ScriptBalancer>(std::move(bound));
}

std::shared_ptr<const LogHandler> make_log_handler(BoundScript bound) {
  return std::make_shared<ScriptLogHandler>(std::move(bound));
}

RewriteStep make_assignment(BoundScript bound, const Variable& variable, std::vector<Template> arguments) {
  return [bound = std::move(bound), &variable, arguments = std::move(arguments)](Exchange& exchange) {
    ScriptRun run{bound.context_of(exchange), *bound.location, Phase::set, bound.script.label};
    run.arguments = arguments;
    bound.start(run);
    if (error_of(run)) return exchange.fail(script_failed);
    variable.write(exchange, lua_isstring(run.stack(), 1) != 0 ? exchange.arena.keep(text_at(run.stack(), 1)) : "");
    return Verdict::next;
  };
}

}  // namespace sluice::features::lua
