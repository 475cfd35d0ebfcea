#include "sluice/pipeline/fields.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "sluice/base/json.hpp"
#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/config/directive.hpp"

namespace sluice {
namespace {

using Json = nlohmann::json;

constexpr std::size_t most_form_fields = 1000;

// Returns empty text for an array or an object.
std::string scalar_text(const Json& value) {
  return value.is_string()      ? std::string{trim(value.get_ref<const std::string&>())}
         : value.is_primitive() ? value.dump()
                                : "";
}

std::int64_t whole_number(std::string_view text, const char* name, std::int64_t least, std::int64_t most) {
  const std::optional<std::int64_t> number = parse_integer(text);
  if (!number || *number < least || *number > most)
    throw BadInput{fmt::format("{} must be a whole number from {} to {}", name, least, most)};
  return *number;
}

// A name that is repeated gives an array.
Json read_form(std::string_view body) {
  Json fields = Json::object();
  for (std::size_t count = 0; !body.empty(); ++count) {
    if (count == most_form_fields) throw BadInput{"a form may have at most 1,000 fields"};
    std::string_view pair = take_until(body, '&');
    Json& field = fields[form_decoded(take_until(pair, '='))];
    if (field.is_string()) field = Json::array({std::move(field)});
    (field.is_null() ? field : field.emplace_back()) = form_decoded(pair);
  }
  return fields;
}

}  // namespace

Json read_fields(const Exchange& exchange) {
  std::string_view body = trim(exchange.body.text().value_or(""));
  if (body.starts_with("\xEF\xBB\xBF")) body.remove_prefix(3);
  const std::string_view type = exchange.request.headers.find("Content-Type").value_or("");
  if (starts_with_ignoring_case(type, "multipart/")) throw BadInput{"send a URL-encoded form or JSON, not multipart"};
  // curl -d labels JSON as a form, so the body's first character counts too.
  const bool is_json = body.starts_with('{') || body.starts_with('[') ||
                       (!body.empty() && starts_with_ignoring_case(type, "application/json"));
  if (!is_json) return read_form(body);
  Json fields = parse_json(body);
  if (fields.is_discarded()) throw BadInput{"the body is not valid JSON", "invalid_json"};
  if (!fields.is_object()) throw BadInput{"the body must be a JSON object", "invalid_json"};
  return fields;
}

bool Fields::mentions(const char* name) const { return object_.contains(name); }

const Json* Fields::find(const char* name) const {
  const auto value = object_.find(name);
  const bool is_absent = value == object_.end() || value->is_null() ||
                         (value->is_string() && value->get_ref<const std::string&>().empty());
  return is_absent ? nullptr : &*value;
}

std::optional<std::string> Fields::text(const char* name, std::size_t most_bytes) const {
  const Json* value = find(name);
  if (!value) return std::nullopt;
  if (!value->is_string() && !value->is_number_integer()) throw BadInput{fmt::format("{} must be one text", name)};
  std::string text = scalar_text(*value);
  if (text.size() > most_bytes) throw BadInput{fmt::format("{} is longer than {} bytes", name, most_bytes)};
  if (!is_utf8(text)) throw BadInput{fmt::format("{} is not UTF-8", name)};
  if (text.find('\0') != std::string::npos) throw BadInput{fmt::format("{} holds a zero byte", name)};
  return text;
}

std::optional<std::int64_t> Fields::integer(const char* name, std::int64_t least, std::int64_t most) const {
  const Json* value = find(name);
  return value ? std::optional{whole_number(scalar_text(*value), name, least, most)} : std::nullopt;
}

std::optional<bool> Fields::flag(const char* name) const {
  const Json* value = find(name);
  if (!value) return std::nullopt;
  const std::string text = lower_case(scalar_text(*value));
  if (text == "true" || text == "1" || text == "on" || text == "yes") return true;
  if (text == "false" || text == "0" || text == "off" || text == "no") return false;
  throw BadInput{fmt::format("{} must be true or false", name)};
}

std::optional<std::int64_t> Fields::time(const char* name) const {
  const Json* value = find(name);
  if (!value) return std::nullopt;
  const std::optional<std::int64_t> seconds = parse_time(scalar_text(*value));
  if (!seconds)
    throw BadInput{
        fmt::format("{} must be Unix seconds, or a time with its offset such as 2030-01-31T09:00:00+01:00", name)};
  return seconds;
}

void Fields::refuse_all_but(const std::vector<std::string_view>& known) const {
  for (const auto& field : object_.items()) {
    if (std::ranges::count(known, field.key()) > 0) continue;
    throw BadInput{fmt::format("unknown field \"{:.64}\"{}", field.key(), suggestion(field.key(), known))};
  }
}

std::int64_t query_integer(const Exchange& exchange, const char* name, std::int64_t least, std::int64_t most,
                           std::int64_t otherwise) {
  const std::string text = exchange.query(name).value_or("");
  return text.empty() ? otherwise : whole_number(text, name, least, most);
}

bool query_flag(const Exchange& exchange, const char* name, bool bare) {
  for (std::string_view query = exchange.request.args; !query.empty();) {
    std::string_view value = take_until(query, '&');
    if (equals_ignoring_case(take_until(value, '='), name))
      return Fields{Json{{name, form_decoded(value)}}}.flag(name).value_or(bare);
  }
  return false;
}

}  // namespace sluice
