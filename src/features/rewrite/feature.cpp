#include "sluice/pipeline/feature.hpp"

#include <variant>

#include "features/rewrite/condition.hpp"
#include "features/rewrite/data_flow.hpp"
#include "features/rewrite/rewrite_rule.hpp"
#include "sluice/pipeline/fixed_reply.hpp"
#include "sluice/pipeline/rewrite_steps.hpp"

namespace sluice::features::rewrite {
namespace {

struct Assignment {
  const Variable* variable;
  Template value;
};

struct Break {};

struct SkipUnless {
  Condition condition;
  std::size_t instructions = 0;
  const Route* route = nullptr;  // An `if` that has settings of its own has a route.
};

using Instruction = std::variant<Assignment, RewriteRule, FixedReply, Break, SkipUnless, RewriteStep>;

// A block's `set`, `rewrite`, `return`, `break` and `if`, in the file's order.
class Script final : public Handler {
 public:
  // `is_postponed` has a flag for each instruction, or is empty if none waits for authentication.
  Script(std::vector<Instruction> instructions, std::vector<bool> is_postponed)
      : instructions_(std::move(instructions)), is_postponed_(std::move(is_postponed)) {}

  Step run(Exchange& exchange) const override { return run_first_pass(true, exchange); }
  Step predict(Exchange& exchange) const override { return run_first_pass(false, exchange); }

  bool has_postponed_part() const { return !is_postponed_.empty(); }
  Verdict run_postponed(bool runs_scripts, Exchange& exchange) const {
    return run_pass(true, runs_scripts, exchange.state<FirstPass>().end, exchange);
  }

 private:
  struct FirstPass {
    std::size_t end = 0;
  };

  Verdict run_first_pass(bool runs_scripts, Exchange& exchange) const {
    std::size_t end = instructions_.size();
    const Verdict verdict = run_pass(false, runs_scripts, end, exchange);
    if (!is_postponed_.empty()) exchange.state<FirstPass>().end = end;
    return verdict;
  }

  // A `break` lowers `end`, so the second pass also skips the instructions after the `break`.
  Verdict run_pass(bool takes_postponed, bool runs_scripts, std::size_t& end, Exchange& exchange) const {
    bool uri_changed = false;
    for (std::size_t i = 0; i < end; ++i) {
      if (!is_postponed_.empty() && is_postponed_[i] != takes_postponed) continue;
      const Instruction& instruction = instructions_[i];
      if (const auto* branch = std::get_if<SkipUnless>(&instruction)) {
        if (!branch->condition.holds(exchange)) {
          i += branch->instructions;
        } else if (branch->route) {
          exchange.routing.route = branch->route;
        }
      } else if (const auto* assignment = std::get_if<Assignment>(&instruction)) {
        assignment->variable->write(exchange, assignment->value.render(exchange));
      } else if (const auto* step = std::get_if<RewriteStep>(&instruction)) {
        if (!runs_scripts) continue;
        if (const Verdict verdict = (*step)(exchange); verdict != Verdict::next) return verdict;
      } else if (const auto* reply = std::get_if<FixedReply>(&instruction)) {
        // A backend that has sent X-Accel-Redirect may have named the type.
        return reply->give(exchange,
                           exchange.response.headers.find("Content-Type").value_or(exchange.type_by_extension()));
      } else if (const auto* rule = std::get_if<RewriteRule>(&instruction)) {
        if (!rule->matches(exchange)) continue;
        if (const Verdict verdict = rule->apply(exchange); verdict != Verdict::next) return verdict;
        uri_changed = true;
        if (rule->flag() == RewriteRule::Flag::last) break;
        if (rule->flag() != RewriteRule::Flag::break_) continue;
        end = i;
        return finish_in_location(exchange, uri_changed);
      } else {
        end = i;
        return finish_in_location(exchange, uri_changed);
      }
    }
    return uri_changed ? Verdict::reroute : Verdict::next;
  }

  static Verdict finish_in_location(Exchange& exchange, bool uri_changed) {
    exchange.request.rewritten_in_place |= uri_changed;
    return Verdict::next;
  }

  std::vector<Instruction> instructions_;
  std::vector<bool> is_postponed_;
};

class PostponedPart final : public Handler {
 public:
  explicit PostponedPart(std::shared_ptr<const Script> script) : script_(std::move(script)) {}

  Step run(Exchange& exchange) const override { return script_->run_postponed(true, exchange); }
  Step predict(Exchange& exchange) const override { return script_->run_postponed(false, exchange); }

 private:
  std::shared_ptr<const Script> script_;
};

FixedReply read_return(const Directive& directive, AccessStage next_stage, RouteBuilder& route) {
  Loader& loader = route.loader();
  const bool is_bare_url = directive.args.size() == 1 && is_url(directive[0]);
  FixedReply reply =
      is_bare_url ? FixedReply{directive.name, 302, loader.compile(directive[0])} : FixedReply{directive, loader};
  // A conditional refusal or redirect is a common idiom and reveals nothing, so it may precede access checks.
  if (directive.parent->name != "if" || reply.status() < 300) route.answers_before(next_stage, directive);
  return reply;
}

RewriteStep step_of_another_feature(const Directive& directive, RouteBuilder& route) {
  for (RewriteSteps* feature : route.loader().providers<RewriteSteps>()) {
    if (RewriteStep step = feature->rewrite_step(directive, route)) return step;
  }
  return nullptr;
}

// Returns false if the directive is a setting, and no step of the rewrite phase.
bool read_instruction(const Directive& directive, AccessStage next_stage, RouteBuilder& route,
                      std::vector<Instruction>& instructions) {
  Loader& loader = route.loader();
  if (directive.name == "set") {
    instructions.emplace_back(Assignment{&loader.define_variable(directive[0]), loader.compile(directive[1])});
  } else if (directive.name == "rewrite") {
    instructions.emplace_back(RewriteRule{directive, loader});
  } else if (directive.name == "return") {
    instructions.emplace_back(read_return(directive, next_stage, route));
  } else if (directive.name == "break") {
    instructions.emplace_back(Break{});
  } else if (directive.name == "if") {
    const std::size_t index = instructions.size();
    instructions.emplace_back(SkipUnless{Condition{directive, loader}});
    bool has_settings = false;
    for (const auto& child : directive.children) {
      if (read_instruction(*child, next_stage, route, instructions) || child->name == "include" ||
          child->name == "rewrite_log" || child->name == "uninitialized_variable_warn")
        continue;
      if (directive.parent->name != "location")
        child->fail(
            fmt::format(R"("{}" directive is not allowed in a server's if; it belongs in a location's)", child->name));
      has_settings = true;
    }
    if (has_settings) std::get<SkipUnless>(instructions[index]).route = route.branch(directive);
    std::get<SkipUnless>(instructions[index]).instructions = instructions.size() - index - 1;
  } else if (RewriteStep step = step_of_another_feature(directive, route)) {
    instructions.emplace_back(std::move(step));
  } else {
    return false;
  }
  route.uses(directive);
  return true;
}

class Rewrite final : public Feature {
 public:
  void declare(Registry& registry) override {
    const std::vector<std::string_view> levels{"server", "location", "if"};
    registry.directive({"if", {"server", "location"}, 1, DirectiveRule::many, true, true});
    registry.directive({"set", levels, 2, 2, true});
    registry.directive({"rewrite", levels, 2, 3, true});
    registry.directive({"return", levels, 1, 2, true});
    registry.directive({"break", levels, 0, 0, true});
    // These only change what nginx writes to its error log.
    for (const auto* name : {"rewrite_log", "uninitialized_variable_warn"})
      registry.directive({name, any_http_level_or_if});
  }

  void define(Loader& loader) override {
    for (const Directive* set : loader.everywhere("set")) loader.define_variable((*set)[0]);
    for (const Directive* rule : loader.everywhere("rewrite")) loader.regex((*rule)[0], false);
    for (const Directive* branch : loader.everywhere("if")) Condition::define(*branch, loader);
  }

  void configure(Loader& loader) override { data_flow_.record_sources(loader); }

  void compile(RouteBuilder& route) override {
    if (route.block().name == "limit_except") return compile_limited(route);
    // A branch goes on with its location's script.
    const std::shared_ptr<const Script>& script =
        route.block().name == "if" ? scripts_.at(&route.whole_block()) : scripts_[&route.block()] = read_script(route);
    if (!script) return;
    if (route.block().name == "server") return route.on_arrival(script, ArrivalStage::rewrite);
    route.on_rewrite(script);
    if (script->has_postponed_part())
      route.on_access(std::make_shared<PostponedPart>(script), AccessStage::late_rewrite);
  }

 private:
  // The location's script runs after the access checks, so that no `return` or `rewrite` is a way round them.
  static void compile_limited(RouteBuilder& route) {
    std::vector<Instruction> instructions;
    for (const auto& child : route.whole_block().children)
      read_instruction(*child, AccessStage::preaccess, route, instructions);
    if (!instructions.empty())
      route.before_content(std::make_shared<Script>(std::move(instructions), std::vector<bool>{}));
  }

  std::shared_ptr<const Script> read_script(RouteBuilder& route) const {
    const std::set<const Directive*> postponed = data_flow_.postponed_in(route.block(), route.loader());
    std::vector<Instruction> instructions;
    std::vector<bool> is_postponed;
    for (const auto& child : route.block().children) {
      const bool waits = postponed.contains(child.get());
      read_instruction(*child, waits ? AccessStage::identified : AccessStage::preaccess, route, instructions);
      if (!postponed.empty()) is_postponed.resize(instructions.size(), waits);
    }
    return instructions.empty() ? nullptr : std::make_shared<Script>(std::move(instructions), std::move(is_postponed));
  }

  DataFlow data_flow_;
  std::map<const Directive*, std::shared_ptr<const Script>> scripts_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Rewrite>(); }

}  // namespace sluice::features::rewrite
