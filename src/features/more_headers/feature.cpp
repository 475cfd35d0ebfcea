#include "sluice/pipeline/feature.hpp"

#include <algorithm>

#include "sluice/pipeline/exchange.hpp"

// The directives of the headers-more module.
namespace sluice::features::more_headers {
namespace {

// One directive, such as `more_set_headers -s 404 -t text/html "Name: value"`.
class Command {
 public:
  Command(const Directive& directive, Loader& loader) {
    const bool is_input = directive.name.ends_with("input_headers");
    for (std::size_t i = 0; i < directive.args.size(); ++i) {
      const Argument& word = directive[i];
      if (!word.text().starts_with('-')) {
        add_change(word, directive.name.starts_with("more_clear"), loader);
      } else if (word == (is_input ? "-r" : "-a")) {
        (is_input ? only_replaces_ : appends_) = true;
      } else if ((word == "-t" || (word == "-s" && !is_input)) && i + 1 < directive.args.size()) {
        add_conditions(word == "-s", directive[++i]);
      } else {
        word.fail_expecting(is_input ? "a header, -r or -t TYPES" : "a header, -a, -s STATUSES or -t TYPES");
      }
    }
  }

  void apply(Headers& headers, int status, Exchange& exchange) const {
    if (!statuses_.empty() && std::ranges::count(statuses_, status) == 0) return;
    if (!types_.empty() && std::ranges::count(types_, lower_case(media_type(headers))) == 0) return;
    for (const Change& change : changes_) {
      if (only_replaces_ && !headers.find(change.name)) continue;
      const std::string_view value = change.value.render(exchange);
      if (!appends_) headers.remove_if([&change](const Field& field) { return change.covers(field.name); });
      if (!value.empty()) headers.add(change.name, value);
      if (&headers == &exchange.response.headers && !appends_ && change.covers("Server"))
        exchange.response.omits_server = true;
    }
  }

 private:
  struct Change {
    bool covers(std::string_view field) const {
      return name.ends_with('*') ? starts_with_ignoring_case(field, std::string_view{name}.substr(0, name.size() - 1))
                                 : equals_ignoring_case(field, name);
    }

    std::string name;
    Template value;  // An empty value removes the header.
  };

  void add_change(const Argument& word, bool clears, Loader& loader) {
    const std::string& text = word.text();
    const Argument name = word.slice(0, text.find_first_of(": "));
    const Argument value =
        word.slice(clears ? text.size() : std::min(text.find_first_not_of(": \t", name.text().size()), text.size()));
    for (const char* framing : {"Content-Length", "Transfer-Encoding", "Connection"}) {
      if (equals_ignoring_case(name.field_name(), framing))
        return loader.warn(word.directive(),
                           "\"" + name.shown() + "\" is not changed, since Sluice frames each message itself");
    }
    if (name.text().ends_with('*') && value != "") word.fail_expecting("a name without * for a header that is set");
    changes_.push_back({name.text(), loader.compile(value)});
  }

  void add_conditions(bool are_statuses, const Argument& list) {
    for (std::string_view rest = list.text(); !rest.empty();) {
      const std::string_view item = take_until(rest, ' ');
      if (item.empty()) continue;
      if (are_statuses)
        statuses_.push_back(
            static_cast<int>(list.slice(item.data() - list.text().data(), item.size()).integer(100, 999)));
      if (!are_statuses) types_.push_back(lower_case(item));
    }
  }

  std::vector<Change> changes_;
  std::vector<int> statuses_;
  std::vector<std::string> types_;
  bool appends_ = false;
  bool only_replaces_ = false;
};

using Commands = std::vector<const Command*>;

class ReplyChanges final : public HeaderFilter {
 public:
  explicit ReplyChanges(Commands commands) : commands_(std::move(commands)) {}

 private:
  void filter_head(Exchange& exchange) const override {
    for (const Command* command : commands_)
      command->apply(exchange.response.headers, exchange.response.status, exchange);
  }

  Commands commands_;
};

class RequestChanges final : public Handler {
 public:
  explicit RequestChanges(Commands commands) : commands_(std::move(commands)) {}

  Step run(Exchange& exchange) const override {
    for (const Command* command : commands_) command->apply(exchange.request.headers, 0, exchange);
    return Verdict::next;
  }

 private:
  Commands commands_;
};

class MoreHeaders final : public Feature {
 public:
  void declare(Registry& registry) override {
    for (const auto* name : {"more_set_headers", "more_clear_headers"})
      registry.directive({name, any_http_level_or_if, 1, DirectiveRule::many, true});
    for (const auto* name : {"more_set_input_headers", "more_clear_input_headers"})
      registry.directive({name, any_http_level_or_if, 1, DirectiveRule::many, true});
  }

  void compile(RouteBuilder& route) override {
    if (Commands output = commands_for(route.block(), "more_set_headers", "more_clear_headers", route); !output.empty())
      route.add_filter(FilterStage::headers, std::make_shared<ReplyChanges>(std::move(output)));
    if (Commands input = commands_for(route.block(), "more_set_input_headers", "more_clear_input_headers", route);
        !input.empty())
      route.on_rewrite(std::make_shared<RequestChanges>(std::move(input)));
  }

 private:
  // Unlike `add_header`, a block's directives add to those of the blocks around it.
  Commands commands_for(const Directive& block, std::string_view setter, std::string_view clearer,
                        RouteBuilder& route) {
    Commands commands = block.parent ? commands_for(*block.parent, setter, clearer, route) : Commands{};
    if (!block.find(setter) && !block.find(clearer)) return commands;
    for (const auto& child : block.children) {
      if (child->name != setter && child->name != clearer) continue;
      commands.push_back(&commands_.try_emplace(child.get(), *child, route.loader()).first->second);
      route.uses(*child);
    }
    return commands;
  }

  std::map<const Directive*, Command> commands_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<MoreHeaders>(); }

}  // namespace sluice::features::more_headers
