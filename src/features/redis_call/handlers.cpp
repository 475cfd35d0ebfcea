#include "features/redis_call/handlers.hpp"

#include "features/redis_call/replies.hpp"
#include "sluice/pipeline/trace.hpp"
#include "sluice/redis/user_commands.hpp"

namespace sluice::features::redis_call {
namespace {

constexpr std::size_t largest_script = 1024 * 1024;

// A guard also sees requests without a JSON body and stores nothing from them, so it skips the checks for storage.
RedisWords render(const std::vector<Template>& texts, bool is_guard, Exchange& exchange) {
  RedisWords words;
  for (const Template& text : texts) words.add(is_guard ? text.render(exchange) : text.render_for_storage(exchange));
  return words;
}

class Command final : public Handler {
 public:
  Command(const Directive& directive, RouteBuilder& route)
      : redis_(redis_for(route.loader(), route.block(), Stored::user_keys).client), source_(directive.position.text()) {
    for (const Argument& word : directive.args) words_.push_back(route.loader().compile_exact(word));
    const UserCommand command = UserCommand::examine(words_.size(), [&](std::size_t at) {
      if (!words_[at].constant())
        directive[at].fail('"' + directive[at].shown() + "\" decides what Redis does, so it cannot hold a variable");
      return *words_[at].constant();
    });
    if (!command.refusal_reason.empty())
      directive.fail(fmt::format(R"("{}" {})", directive[0].shown(), command.refusal_reason));
    key_at_ = command.key_at;
  }

  Step run(Exchange& exchange) const override { return call(exchange); }

 private:
  Task<Verdict> call(Exchange& exchange) const {
    const RedisWords command = render(words_, false, exchange);
    const std::string_view key = key_at_ < command.size() ? command[key_at_] : "";
    const RedisResult result = co_await traced_redis(exchange, command[0], exchange.local(redis_).call(command, key));
    if (!result.ok()) co_return fail(result, source_, exchange);
    co_return result.value().type() == RedisValue::Type::nil ? exchange.fail(errors::not_found)
                                                             : respond_with(result.value(), exchange);
  }

  PerWorker<Redis> redis_;
  std::string source_;
  std::vector<Template> words_;
  std::size_t key_at_;
};

// A guard call that has passed. It is remembered so that an internal redirect does not run it again.
struct GuardCall {
  bool operator==(const GuardCall&) const = default;

  // The line and the digest identify a guard even if one included file gives it to several locations.
  int line;
  std::string_view digest;
  RedisWords keys;
  RedisWords arguments;
};

class ScriptCall final : public Handler {
 public:
  ScriptCall(std::shared_ptr<const Script> script, RouteBuilder& route)
      : script_(std::move(script)), redis_(redis_for(route.loader(), route.block(), Stored::user_keys).client) {}

  Step run(Exchange& exchange) const override { return call(exchange); }

 private:
  Task<Verdict> call(Exchange& exchange) const {
    const bool is_guard = script_->refusal_status.has_value();
    GuardCall guard_call{script_->source.position.line, script_->code.digest(),
                         render(script_->keys, is_guard, exchange), render(script_->arguments, is_guard, exchange)};
    const auto* passed = script_->refusal_status ? exchange.find<std::vector<GuardCall>>() : nullptr;
    if (passed && std::ranges::count(*passed, guard_call) > 0) co_return Verdict::next;
    const RedisResult result = co_await traced_redis(
        exchange, "EVALSHA", exchange.local(redis_).run(script_->code, guard_call.keys, guard_call.arguments));
    if (!result.ok()) co_return fail(result, script_->source[0].shown(), exchange);
    const RedisValue value = result.value();
    if (!script_->refusal_status) co_return respond_with(value, exchange);
    const bool is_zero = value.type() == RedisValue::Type::integer ? value.integer() == 0 : value.text() == "0";
    if (is_zero || value.type() == RedisValue::Type::nil) co_return exchange.fail(*script_->refusal_status);
    exchange.state<std::vector<GuardCall>>().push_back(std::move(guard_call));
    co_return Verdict::next;
  }

  std::shared_ptr<const Script> script_;
  PerWorker<Redis> redis_;
};

}  // namespace

Script::Script(const Directive& directive, Loader& loader)
    : source(directive), code(loader.read_file(directive[0], largest_script)) {
  const bool is_guard = directive.name == "redis_guard";
  if (is_guard) refusal_status = 403;
  for (const Argument& word : std::span{directive.args}.subspan(1)) {
    if (word.text().starts_with("key=")) {
      keys.push_back(loader.compile_exact(word.slice(4)));
    } else if (word.text().starts_with("arg=")) {
      arguments.push_back(loader.compile_exact(word.slice(4)));
    } else if (is_guard && word.text().starts_with("status=")) {
      refusal_status = static_cast<int>(word.slice(7).integer(400, 599));
    } else {
      word.fail_expecting(is_guard ? "key=, arg= or status=" : "key= or arg=");
    }
  }
}

RouteBuilder::HandlerPtr make_command(const Directive& directive, RouteBuilder& route) {
  return std::make_shared<Command>(directive, route);
}

RouteBuilder::HandlerPtr make_script_call(std::shared_ptr<const Script> script, RouteBuilder& route) {
  return std::make_shared<ScriptCall>(std::move(script), route);
}

}  // namespace sluice::features::redis_call
