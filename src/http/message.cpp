#include "sluice/http/message.hpp"

#include <algorithm>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice {

std::optional<std::string_view> Headers::find(std::string_view name) const {
  for (const Field& field : fields_) {
    if (equals_ignoring_case(field.name, name)) return field.value;
  }
  return std::nullopt;
}

void Headers::set(std::string_view name, std::string_view value) {
  remove(name);
  add(name, value);
}

void Headers::remove(std::string_view name) {
  if (find(name)) remove_if([name](const Field& field) { return equals_ignoring_case(field.name, name); });
}

void add_vary(Headers& fields, std::string_view name) {
  bool is_covered = false;
  for_each_item(fields, "Vary",
                [&](std::string_view item) { is_covered |= item == "*" || equals_ignoring_case(item, name); });
  if (!is_covered) fields.add("Vary", name);
}

bool is_field_name(std::string_view name) {
  static constexpr ByteSet token =
      ByteSet{}.with_range('a', 'z').with_range('A', 'Z').with_range('0', '9').with("!#$%&'*+-.^_`|~");
  return !name.empty() && std::ranges::all_of(name, [](char c) { return token.contains(c); });
}

std::optional<std::string_view> find_argument(std::string_view query, std::string_view name) {
  while (!query.empty()) {
    const std::string_view pair = take_until(query, '&');
    if (pair.size() > name.size() && pair[name.size()] == '=' && starts_with_ignoring_case(pair, name)) {
      return pair.substr(name.size() + 1);
    }
  }
  return std::nullopt;
}

std::string_view bearer_token(const Headers& headers) {
  std::string_view value = headers.find("Authorization").value_or("");
  return equals_ignoring_case(take_until(value, ' '), "Bearer") ? trim(value) : "";
}

std::string_view media_type(const Headers& headers) {
  std::string_view type = headers.find("Content-Type").value_or("");
  return trim(take_until(type, ';'));
}

bool prefers_html(const Headers& request) {
  double html = 0;
  std::optional<double> json;
  double anything = 0;
  for_each_item(request, "Accept", [&](std::string_view item) {
    const std::string_view type = trim(take_until(item, ';'));
    double quality = 1;
    while (!item.empty()) {
      const std::string_view parameter = trim(take_until(item, ';'));
      if (starts_with_ignoring_case(parameter, "q="))
        std::from_chars(parameter.data() + 2, parameter.data() + parameter.size(), quality);
    }
    if (equals_ignoring_case(type, "text/html")) html = quality;
    if (equals_ignoring_case(type, "application/json")) json = quality;
    if (type == "*/*") anything = quality;
  });
  return html > 0 && (json ? html > *json : html >= anything);
}

std::optional<BasicCredentials> basic_credentials(const Headers& headers, Arena& arena) {
  const std::string_view value = headers.find("Authorization").value_or("");
  if (!starts_with_ignoring_case(value, "Basic ")) return std::nullopt;
  const std::string_view both = arena.keep(from_base64(trim(value.substr(6))).value_or(""));
  const std::size_t colon = both.find(':');
  if (colon == std::string_view::npos || colon == 0) return std::nullopt;
  return BasicCredentials{both.substr(0, colon), both.substr(colon + 1)};
}

}  // namespace sluice
