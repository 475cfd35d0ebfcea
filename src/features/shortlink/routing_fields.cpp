#include "features/shortlink/routing_fields.hpp"

#include <algorithm>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "features/shortlink/link_name.hpp"
#include "features/shortlink/user_agent.hpp"
#include "sluice/base/json.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::shortlink {
namespace {

using Json = nlohmann::json;

constexpr std::size_t most_rules = 32;
constexpr std::size_t most_variants = 16;
constexpr std::size_t most_values = 256;
constexpr std::size_t longest_value = 256;
constexpr std::size_t largest_list = 32 * 1024;

// Names the entry in the message of whatever `read` throws.
template <class Read>
auto read_list(const Json& given, const char* name, std::size_t most, Read read) {
  const Json list = given.is_string() ? parse_json(given.get_ref<const std::string&>()) : given;
  if (!list.is_array() || !std::ranges::all_of(list, &Json::is_object))
    throw BadInput{fmt::format("{} must be a JSON array of objects", name)};
  if (list.size() > most) throw BadInput{fmt::format("{} may have at most {} entries", name, most)};
  std::vector<std::invoke_result_t<Read, Fields>> entries;
  for (const Json& entry : list) {
    try {
      entries.push_back(read(Fields{entry}));
    } catch (const BadInput& fault) {
      throw BadInput{fmt::format("{}, entry {}: {}", name, entries.size() + 1, fault.what()), fault.label};
    }
  }
  if (json_text(entries).size() > largest_list) throw BadInput{fmt::format("{} may hold at most 32 KiB", name)};
  return entries;
}

// A condition is a list, or a text. Commas separate the values of a text, except in a query.
std::vector<std::string> read_values(const Fields& fields, const char* name) {
  std::vector<std::string> values;
  const Json* given = fields.find(name);
  if (!given) return values;
  for (const Json& item : *given) {
    if (!item.is_string() || given->is_object())
      throw BadInput{fmt::format("{} must be a text or a list of texts", name)};
    for (std::string_view rest = item.get_ref<const std::string&>(); !rest.empty();) {
      const std::string_view value = trim(take_until(rest, name == std::string_view{"query"} ? '&' : ','));
      if (value.size() > longest_value || !is_utf8(value) || values.size() == most_values)
        throw BadInput{fmt::format("{} may have 256 values of 256 bytes of UTF-8", name)};
      if (!value.empty()) values.emplace_back(value);
    }
  }
  return values;
}

Rule read_rule(const Fields& fields, const Schemes& schemes) {
  fields.refuse_all_but({"device", "language", "country", "query", "url"});
  Rule rule{read_values(fields, "device"), read_values(fields, "language"), read_values(fields, "country"),
            read_values(fields, "query"), read_target(fields, "url", schemes)};
  if (rule.devices.empty() && rule.languages.empty() && rule.countries.empty() && rule.queries.empty())
    throw BadInput{"a rule needs a device, a language, a country or a query"};
  for (std::string& device : rule.devices) {
    if (device = lower_case(device); std::ranges::count(device_names, device) == 0)
      throw BadInput{fmt::format("device must be one of {}", fmt::join(device_names, ", "))};
  }
  for (std::string& language : rule.languages) {
    std::ranges::replace(language, '_', '-');
    const std::size_t first_part = std::min(language.find('-'), language.size());
    if (first_part < 2 || first_part > 3 || !is_domain(language))
      throw BadInput{"language must be a tag such as de or pt-BR"};
  }
  for (std::string& country : rule.countries) {
    if (country.size() != 2 || !std::ranges::all_of(country, is_letter))
      throw BadInput{"country must be a code of two letters, such as SE"};
    for (char& letter : country) letter = static_cast<char>(to_lower(letter) - 'a' + 'A');
    if (country == "UK") country = "GB";
  }
  return rule;
}

}  // namespace

std::vector<Rule> read_rules(const Json& given, const Schemes& schemes) {
  return read_list(given, "rules", most_rules, [&schemes](const Fields& fields) { return read_rule(fields, schemes); });
}

std::vector<Variant> read_variants(const Json& given, const Schemes& schemes) {
  std::vector<Variant> variants = read_list(given, "variants", most_variants, [&schemes](const Fields& fields) {
    fields.refuse_all_but({"url", "weight"});
    return Variant{read_target(fields, "url", schemes), fields.integer("weight", 0, 1'000'000).value_or(1)};
  });
  if (!variants.empty() && std::ranges::none_of(variants, &Variant::weight))
    throw BadInput{"variants need at least one weight above 0"};
  return variants;
}

}  // namespace sluice::features::shortlink
