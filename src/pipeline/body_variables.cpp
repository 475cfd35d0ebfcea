#include <nlohmann/json.hpp>

#include "pipeline/variables.hpp"
#include "sluice/exchange.hpp"
#include "sluice/text.hpp"

namespace sluice {
namespace {

using Json = nlohmann::json;

// Picks one scalar out of a JSON object without building the document. A number keeps its digits as written. Of
// repeated keys the last counts, as it does in most backends.
class FieldFinder final : public nlohmann::json_sax<Json> {
 public:
  explicit FieldFinder(const std::vector<std::string>& path) : path_(path) {}

  bool null() override { return true; }
  bool boolean(bool value) override { return scalar(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return !at_field() || scalar(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return !at_field() || scalar(std::to_string(value)); }
  bool number_float(number_float_t, const string_t& text) override { return scalar(text); }
  bool string(string_t& text) override { return scalar(text); }
  bool binary(binary_t&) override { return true; }
  bool start_object(std::size_t) override { return ++depth_ <= deepest; }
  bool start_array(std::size_t) override { return ++depth_ <= deepest; }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool parse_error(std::size_t, const std::string&, const Json::exception&) override { return false; }

  bool key(string_t& name) override {
    matched_ = std::min(matched_, depth_ - 1);
    if (matched_ == depth_ - 1 && matched_ < path_.size() && name == path_[matched_]) {
      ++matched_;
      found.reset();
    }
    return true;
  }

  std::optional<std::string> found;

 private:
  static constexpr std::size_t deepest = 512;

  bool at_field() const { return matched_ == path_.size() && depth_ == matched_; }
  bool scalar(std::string_view text) {
    if (at_field()) found = text;
    return true;
  }
  bool leave() {
    matched_ = std::min(matched_, --depth_);
    return true;
  }

  const std::vector<std::string>& path_;
  std::size_t depth_ = 0;
  std::size_t matched_ = 0;  // how many of the enclosing keys follow the path
};

std::string_view body_of(const Exchange& exchange) {
  return exchange.parent && !exchange.is_captured ? body_of(*exchange.parent) : exchange.whole_body().value_or("");
}

// "${json_order.id}" reaches into nested objects.
Variable json_field(std::string_view name) {
  std::vector<std::string> path;
  while (!name.empty()) path.emplace_back(take_until(name, '.'));
  const auto read = [path](Exchange& exchange) -> Value {
    FieldFinder finder{path};
    if (!Json::sax_parse(body_of(exchange), &finder) || !finder.found) return std::nullopt;
    return exchange.arena.keep(*finder.found);
  };
  return {.read = read, .needs_body = true};
}

Variable form_field(std::string_view wanted) {
  const auto read = [name = std::string{wanted}](Exchange& exchange) -> Value {
    for (std::string_view rest = body_of(exchange); !rest.empty();) {
      std::string_view pair = take_until(rest, '&');
      if (form_decoded(take_until(pair, '=')) == name) return exchange.arena.keep(form_decoded(pair));
    }
    return std::nullopt;
  };
  return {.read = read, .needs_body = true};
}

}  // namespace

void declare_body_variables(Registry& registry) {
  const auto whole = [](Exchange& exchange) { return body_of(exchange).empty() ? Value{} : body_of(exchange); };
  registry.variable("request_body", {.read = whole, .needs_body = true});
  registry.variable_family("json_", json_field);
  registry.variable_family("form_", form_field);
}

}  // namespace sluice
