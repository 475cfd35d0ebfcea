#include "pipeline/exact_values.hpp"
#include "pipeline/json_member.hpp"
#include "pipeline/variables.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/field_variables.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice {
namespace {

std::string_view body_of(const Exchange& exchange) {
  return exchange.parent && !exchange.is_captured ? body_of(*exchange.parent) : exchange.body.text().value_or("");
}

Value scalar_text(const std::optional<FoundMember>& member, Arena& arena) {
  using enum JsonMember::Type;
  if (!member || (member->type != boolean && member->type != number && member->type != string)) return std::nullopt;
  return arena.keep(member->text);
}

// "${json_order.id}" reaches into nested objects.
Variable json_field(std::string_view name) {
  std::vector<std::string> path;
  for (std::string_view rest = name; !rest.empty();) path.emplace_back(take_until(rest, '.'));
  const auto sole_member = [path](const Exchange& exchange) {
    std::optional<FoundMember> member = find_json_member(body_of(exchange), path);
    if (member && member->is_ambiguous) refuse_repeat("member", path.back());
    return member;
  };
  return {
      .read = [path](Exchange& x) { return scalar_text(find_json_member(body_of(x), path), x.arena); },
      .needs_body = true,
      .sources = source::json | sources_of_part(name),
      .read_exact = [sole_member](Exchange& x) { return scalar_text(sole_member(x), x.arena); },
      .read_json =
          [sole_member](Exchange& x) {
            const std::optional<FoundMember> member = sole_member(x);
            if (!member) throw BadInput{"the body must be a JSON object", "bad_json"};
            return JsonMember{member->type, x.arena.keep(member->text)};
          },
  };
}

Variable form_field(std::string_view wanted) {
  const std::string name{wanted};
  const auto first = [name](Exchange& exchange) -> Value {
    for (std::string_view rest = body_of(exchange); !rest.empty();) {
      std::string_view pair = take_until(rest, '&');
      if (form_decoded(take_until(pair, '=')) == name) return exchange.arena.keep(form_decoded(pair));
    }
    return std::nullopt;
  };
  const auto sole = [name](Exchange& exchange) -> Value {
    // A backend would not find the field in the text of a part.
    if (starts_with_ignoring_case(exchange.request.headers.find("Content-Type").value_or(""), "multipart/")) return {};
    return sole_argument(body_of(exchange), name, exchange.arena);
  };
  return {.read = first, .needs_body = true, .sources = sources_of_part(name), .read_exact = sole};
}

}  // namespace

void declare_body_variables(Registry& registry) {
  const auto whole = [](Exchange& exchange) { return body_of(exchange).empty() ? Value{} : body_of(exchange); };
  registry.variable("request_body", {.read = whole, .needs_body = true, .sources = source::credential});
  registry.variable("request_body_file", {[](Exchange& exchange) {
                      const std::optional<std::string> path = exchange.body.file_path();
                      return path ? Value{exchange.arena.keep(*path)} : std::nullopt;
                    }});
  registry.variable_family("json_", json_field);
  registry.variable_family("form_", form_field);
}

}  // namespace sluice
