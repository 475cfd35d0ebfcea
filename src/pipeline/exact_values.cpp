#include "pipeline/exact_values.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "sluice/base/text.hpp"
#include "sluice/pipeline/field_variables.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice {
namespace {

bool is_list(std::string_view name) {
  constexpr std::string_view lists[] = {"cookie", "forwarded",     "x_forwarded_for", "via",
                                        "pragma", "cache_control", "prefer"};
  return starts_with_ignoring_case(name, "accept") ||
         std::ranges::any_of(lists, [name](std::string_view list) { return equals_ignoring_case(name, list); });
}

// The scheme's case and the spaces after it mean nothing to a backend.
std::string_view canonical_authorization(std::string_view value, Arena& arena) {
  for (const std::string_view scheme : {"Bearer ", "Basic "}) {
    if (!starts_with_ignoring_case(value, scheme)) continue;
    const std::string_view credentials = trim(value.substr(scheme.size()));
    const bool is_canonical = value.starts_with(scheme) && value.size() == scheme.size() + credentials.size();
    return is_canonical ? value : arena.join({scheme, credentials});
  }
  return value;
}

}  // namespace

void refuse_repeat(std::string_view kind, std::string_view name) {
  throw BadInput{fmt::format("the {} \"{}\" is given twice, with different values", kind, name), "ambiguous_request"};
}

Value sole_argument(std::string_view query, std::string_view name, Arena& arena) {
  const bool is_plain = is_plain_form_text(query);
  Value found;
  while (!query.empty()) {
    std::string_view pair = take_until(query, '&');
    const std::string_view given = take_until(pair, '=');
    if (is_plain ? given != name : form_decoded(given) != name) continue;
    const std::string_view value = is_plain ? pair : arena.keep(form_decoded(pair));
    if (found && *found != value) refuse_repeat("parameter", name);
    found = value;
  }
  return found;
}

Value sole_cookie(const Headers& headers, std::string_view name) {
  Value found;
  for_each_cookie(headers, [&](std::string_view given, std::string_view value) {
    if (given != name) return;
    if (found && *found != value) refuse_repeat("cookie", name);
    found = value;
  });
  return found;
}

Value sole_field(const Headers& headers, std::string_view name, Arena& arena) {
  Value found;
  for (const Field& field : headers) {
    if (!is_field_of_variable(field.name, name)) continue;
    if (found && is_list(name)) return joined_field(headers, name, arena);
    if (found && *found != field.value) refuse_repeat("header", field.name);
    found = field.value;
  }
  return found && equals_ignoring_case(name, "authorization") ? canonical_authorization(*found, arena) : found;
}

}  // namespace sluice
