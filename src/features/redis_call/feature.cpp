#include "sluice/feature.hpp"

#include <set>

#include "sluice/crypto.hpp"
#include "sluice/exchange.hpp"
#include "sluice/redis.hpp"
#include "sluice/text.hpp"
#include "sluice/user_commands.hpp"

namespace sluice::features::redis_call {
namespace {

constexpr std::size_t largest_script = 1024 * 1024;
constexpr std::size_t most_words = 1024;
constexpr Error call_failed{500, "redis_error", "Redis refused the call", Fault::gateway};

void append_json(std::string& out, RedisValue value) {
  using enum RedisValue::Type;
  if (value.type() == nil) {
    out += "null";
  } else if (value.type() == integer) {
    append_integer(out, value.integer());
  } else if (value.type() == array) {
    out += '[';
    for (std::size_t i = 0; i < value.size(); ++i) append_json(out += i > 0 ? "," : "", value[i]);
    out += ']';
  } else if (!is_utf8(value.text())) {
    out += R"({"base64":")" + to_base64(value.text()) + R"("})";
  } else {
    append_json_escaped(out += value.type() == error ? R"({"error":")" : "\"", value.text());
    out += value.type() == error ? R"("})" : "\"";
  }
}

RedisWords render(const std::vector<Template>& templates, Exchange& exchange) {
  RedisWords words;
  for (const Template& word : templates) words.add(word.render(exchange));
  return words;
}

// `source` is where to look for the mistake. Redis calls every script "user_script", and adds the line.
Verdict fail(const RedisResult& result, std::string source, Exchange& exchange) {
  exchange.was_forwarded |= !result.nothing_ran();
  if (result.outcome() != RedisResult::Outcome::replied || result.nothing_ran())
    return exchange.fail(errors::redis_unavailable);
  constexpr std::string_view mark = "user_script:";
  const std::string_view message = result.failure();
  if (const std::size_t at = message.rfind(mark); at != std::string_view::npos) {
    const std::string_view line = message.substr(at + mark.size());
    source.append(":").append(line.substr(0, line.find_first_not_of("0123456789")));
  }
  exchange.log(Level::error,
               fmt::format("{}: {}", source, message.substr(0, message.rfind(" script: ")).substr(0, 1024)));
  return exchange.fail(call_failed);
}

Verdict respond_with(RedisValue value, Exchange& exchange) {
  std::string text;
  append_json(text, value);
  return exchange.respond_data_text(text);
}

class Command final : public Handler {
 public:
  Command(const Directive& directive, RouteBuilder& route)
      : redis_(redis_for(route.loader(), route.block()).client), source_(directive.position.text()) {
    for (const Argument& word : directive.args) words_.push_back(route.loader().compile(word));
    const UserCommand command = UserCommand::examine(words_.size(), [&](std::size_t at) {
      if (!words_[at].constant())
        directive[at].fail('"' + directive[at].shown() + "\" decides what Redis does, so it cannot hold a variable");
      return *words_[at].constant();
    });
    if (!command.objection.empty()) directive.fail(fmt::format(R"("{}" {})", directive[0].shown(), command.objection));
    key_at_ = command.key_at;
  }

  Step run(Exchange& exchange) const override { return call(exchange); }

 private:
  Task<Verdict> call(Exchange& exchange) const {
    const RedisWords command = render(words_, exchange);
    const std::string_view key = key_at_ < command.size() ? command[key_at_] : "";
    const RedisResult result = co_await exchange.local(redis_).call(command, key);
    if (!result.ok()) co_return fail(result, source_, exchange);
    co_return result.value().type() == RedisValue::Type::nil ? exchange.fail(errors::not_found)
                                                             : respond_with(result.value(), exchange);
  }

  PerWorker<Redis> redis_;
  std::string source_;
  std::vector<Template> words_;
  std::size_t key_at_;
};

// A `redis_script` or `redis_guard`, apart from the Redis that it runs on.
struct Script {
  Script(const Directive& directive, Loader& loader)
      : source(directive), code(loader.read_file(directive[0], largest_script)) {
    const bool is_guard = directive.name == "redis_guard";
    if (is_guard) refusal = 403;
    for (const Argument& word : std::span{directive.args}.subspan(1)) {
      if (word.text().starts_with("key=")) {
        keys.push_back(loader.compile(word.slice(4)));
      } else if (word.text().starts_with("arg=")) {
        arguments.push_back(loader.compile(word.slice(4)));
      } else if (is_guard && word.text().starts_with("status=")) {
        refusal = static_cast<int>(word.slice(7).integer(400, 599));
      } else {
        word.fail_expecting(is_guard ? "key=, arg= or status=" : "key= or arg=");
      }
    }
  }

  const Directive& source;
  RedisScript code;
  std::vector<Template> keys;
  std::vector<Template> arguments;
  std::optional<int> refusal;  // makes it a guard
};

// What a request's guards have said yes to, so that an internal redirect is not charged again.
struct Passed {
  std::set<std::string> questions;
};

std::string question_of(const Script& script, const RedisWords& keys, const RedisWords& arguments) {
  std::string question = script.source.position.text();
  for (const RedisWords* words : {&keys, &arguments}) {
    for (std::size_t i = 0; i < words->size(); ++i) question += fmt::format(" {}:{}", (*words)[i].size(), (*words)[i]);
  }
  return question;
}

class ScriptCall final : public Handler {
 public:
  ScriptCall(std::shared_ptr<const Script> script, RouteBuilder& route)
      : script_(std::move(script)), redis_(redis_for(route.loader(), route.block()).client) {}

  Step run(Exchange& exchange) const override { return call(exchange); }

 private:
  Task<Verdict> call(Exchange& exchange) const {
    const RedisWords keys = render(script_->keys, exchange);
    const RedisWords arguments = render(script_->arguments, exchange);
    std::string question = script_->refusal ? question_of(*script_, keys, arguments) : "";
    if (script_->refusal && exchange.state<Passed>().questions.contains(question)) co_return Verdict::next;
    const RedisResult result = co_await exchange.local(redis_).run(script_->code, keys, arguments);
    if (!result.ok()) co_return fail(result, script_->source[0].shown(), exchange);
    const RedisValue value = result.value();
    if (!script_->refusal) co_return respond_with(value, exchange);
    const bool is_zero = value.type() == RedisValue::Type::integer ? value.integer() == 0 : value.text() == "0";
    if (is_zero || value.type() == RedisValue::Type::nil) co_return exchange.fail(*script_->refusal);
    exchange.state<Passed>().questions.insert(std::move(question));
    co_return Verdict::next;
  }

  std::shared_ptr<const Script> script_;
  PerWorker<Redis> redis_;
};

using Scripts = std::vector<std::shared_ptr<const Script>>;

class RedisCalls final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.content_directive("redis_command", 1, most_words);
    registry.content_directive("redis_script", 1, most_words);
    registry.directive({"redis_guard", any_http_level, 1, most_words, true});
  }

  void compile(RouteBuilder& route) override {
    Loader& loader = route.loader();
    if (const Directive* command = route.own("redis_command"))
      route.set_content(std::make_shared<Command>(*command, route), *command);
    if (const Directive* script = route.own("redis_script")) {
      route.set_content(std::make_shared<ScriptCall>(std::make_shared<Script>(*script, loader), route), *script);
    }
    const auto guards = guards_.of(route, [&loader](Directives listed) {
      auto scripts = std::make_shared<Scripts>();
      for (const Directive* guard : listed) {
        if ((*guard)[0] != "off") scripts->push_back(std::make_shared<Script>(*guard, loader));
      }
      return scripts;
    });
    if (!guards) return;
    for (const auto& guard : *guards) route.guard(std::make_shared<ScriptCall>(guard, route), guard->source);
  }

 private:
  InheritedList<Scripts> guards_{"redis_guard"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<RedisCalls>(); }

}  // namespace sluice::features::redis_call
