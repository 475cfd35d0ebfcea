#include "features/shortlink/routing.hpp"

#include <algorithm>
#include <charconv>

#include <nlohmann/json.hpp>

#include "features/shortlink/user_agent.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::shortlink {
namespace {

// "pt" fits "pt-BR", but "pt-BR" does not fit "pt".
bool fits_language(std::string_view wanted, std::string_view language) {
  return starts_with_ignoring_case(language, wanted) &&
         (language.size() == wanted.size() || language[wanted.size()] == '-');
}

bool fits_query(std::string_view wanted, std::string_view query) {
  const bool takes_any_value = wanted.find('=') == std::string_view::npos;
  const std::string_view name = take_until(wanted, '=');
  const auto is = [](std::string_view sent, std::string_view text) {
    return is_plain_form_text(sent) ? sent == text : form_decoded(sent) == text;
  };
  while (!query.empty()) {
    std::string_view pair = take_until(query, '&');
    if (is(take_until(pair, '='), name) && (takes_any_value || is(pair, wanted))) return true;
  }
  return false;
}

template <class Fits>
bool any_fits(const std::vector<std::string>& values, Fits fits) {
  return values.empty() || std::ranges::any_of(values, fits);
}

}  // namespace

void to_json(nlohmann::json& json, const Rule& rule) {
  json = {{"device", rule.devices},
          {"language", rule.languages},
          {"country", rule.countries},
          {"query", rule.queries},
          {"url", rule.url}};
}

void from_json(const nlohmann::json& json, Rule& rule) {
  json.at("device").get_to(rule.devices);
  json.at("language").get_to(rule.languages);
  json.at("country").get_to(rule.countries);
  json.at("query").get_to(rule.queries);
  json.at("url").get_to(rule.url);
}

void to_json(nlohmann::json& json, const Variant& variant) {
  json = {{"url", variant.url}, {"weight", variant.weight}};
}

void from_json(const nlohmann::json& json, Variant& variant) {
  json.at("url").get_to(variant.url);
  json.at("weight").get_to(variant.weight);
}

std::string_view first_language(std::string_view field) {
  std::string_view best;
  double best_quality = 0;
  while (!field.empty() && best_quality < 1) {
    std::string_view item = take_until(field, ',');
    const std::string_view language = trim(take_until(item, ';'));
    double quality = 1;
    if (item = trim(item); starts_with_ignoring_case(item, "q="))
      std::from_chars(item.begin() + 2, item.end(), quality);
    if (language.empty() || language == "*" || !(quality > best_quality)) continue;
    best = language;
    best_quality = quality;
  }
  return best;
}

const Rule* find_rule(const std::vector<Rule>& rules, const VisitFacts& visit) {
  std::optional<Device> device;
  std::optional<std::string_view> language;
  const auto has_device = [&](std::string_view wanted) {
    if (!device) device = read_user_agent(visit.headers.find("User-Agent").value_or("")).device;
    return device->is(wanted);
  };
  const auto has_language = [&](std::string_view wanted) {
    if (!language) language = first_language(visit.headers.find("Accept-Language").value_or(""));
    return fits_language(wanted, *language);
  };
  for (const Rule& rule : rules) {
    if (any_fits(rule.countries, [&visit](std::string_view wanted) { return wanted == visit.country; }) &&
        any_fits(rule.queries, [&visit](std::string_view wanted) { return fits_query(wanted, visit.query); }) &&
        any_fits(rule.devices, has_device) && any_fits(rule.languages, has_language))
      return &rule;
  }
  return nullptr;
}

const Variant& draw_variant(const std::vector<Variant>& variants, std::uint64_t draw) {
  std::uint64_t total = 0;
  for (const Variant& variant : variants) total += variant.weight;
  auto left = static_cast<std::int64_t>(draw % std::max<std::uint64_t>(total, 1));
  for (const Variant& variant : variants) {
    if (left -= variant.weight; left < 0) return variant;
  }
  return variants.back();
}

}  // namespace sluice::features::shortlink
