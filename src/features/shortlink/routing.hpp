// A link's rules and variants, which choose another target than its own for some visits.
#pragma once

#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "sluice/http/message.hpp"

namespace sluice::features::shortlink {

// A condition is a list of values, one of which must fit. An empty list fits every visit.
struct Rule {
  std::vector<std::string> devices;
  std::vector<std::string> languages;
  std::vector<std::string> countries;
  std::vector<std::string> queries;  // Each is "name=value", or a name alone for any value.
  std::string url;
};

struct Variant {
  std::string url;
  std::int64_t weight = 1;
};

void to_json(nlohmann::json& json, const Rule& rule);
void from_json(const nlohmann::json& json, Rule& rule);
void to_json(nlohmann::json& json, const Variant& variant);
void from_json(const nlohmann::json& json, Variant& variant);

struct VisitFacts {
  const Headers& headers;
  std::string_view query;
  std::string_view country;
};

// Returns the first rule that fits, or null.
const Rule* find_rule(const std::vector<Rule>& rules, const VisitFacts& visit);
// `draw` is a random number. There must be at least one variant with a weight.
const Variant& draw_variant(const std::vector<Variant>& variants, std::uint64_t draw);
// The language that Accept-Language ranks highest, or empty text.
std::string_view first_language(std::string_view field);

}  // namespace sluice::features::shortlink
