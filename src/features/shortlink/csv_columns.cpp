#include "features/shortlink/csv_columns.hpp"

#include <algorithm>

#include "sluice/base/text.hpp"

namespace sluice::features::shortlink {
namespace {

// Each field's column names are listed in order of preference, in lower case and without spaces or punctuation.
constexpr std::pair<std::string_view, std::string_view> spellings_by_field[] = {
    {"url", "longurl destinationurl originalurl targeturl longlink originallink fullurl destination target url"},
    {"code", "shortcode customcode keyword slashtag originalpath code slug alias backhalf shortid path key"},
    {"link", "shorturl shortlink shortenedurl bitlink tinyurl link short"},
    {"other_links", "customlink customlinks custombitlinks"},
    {"aliases", "aliases"},
    {"domain", "domain"},
    {"title", "title name"},
    {"tags", "tags tagswithcommasbetween"},
    {"created", "createdat datecreated creationdate createdon dateadded created timestamp date"},
    {"clicks", "visits clicks totalclicks totalvisits clickcount visitscount visitcount hits engagements count"},
    {"starts_at", "startsat validsince starts"},
    {"expires_at", "expiresat expireat validuntil expires expiry expirationdate"},
    {"max_visits", "maxvisits mostvisits maxclicks clickslimit"},
    {"status", "redirectstatus redirecttype redirect"},
    {"state", "status state"},
    {"forward_query", "forwardquery passthevisitorsqueryon"},
    {"fallback_url", "fallbackurl expiredurl expireurl"},
    {"rules", "rules"},
    {"variants", "variants"},
    {"password", "password"},
    {"password_hash", "passwordhash"}};

constexpr std::string_view other_names[] = {"source", "medium",    "campaign",    "term",     "content", "notes",
                                            "note",   "comment",   "description", "category", "ip",      "owner",
                                            "user",   "createdby", "updatedat",   "folder"};

std::string normalised(std::string_view name) {
  std::string plain = lower_case(name);
  std::erase_if(plain, [](char c) { return !is_letter(c) && !is_digit(c); });
  return plain;
}

}  // namespace

std::vector<std::string_view> import_fields() {
  std::vector<std::string_view> fields;
  for (const auto& entry : spellings_by_field) fields.push_back(entry.first);
  return fields;
}

std::vector<std::string_view> fields_named_by(const std::vector<std::string>& header) {
  std::vector<std::string> names;
  std::ranges::transform(header, std::back_inserter(names), normalised);
  std::vector<std::string_view> fields(names.size());
  const auto assign = [&](std::string_view field, std::string_view name) {
    const auto place = std::ranges::find(names, name);
    if (place != names.end() && std::ranges::count(fields, field) == 0) fields[place - names.begin()] = field;
  };
  for (auto [field, spellings] : spellings_by_field) {
    while (!spellings.empty()) assign(field, take_until(spellings, ' '));
  }
  // A source is a code only in the pair that tables of redirects use. Elsewhere it names a campaign's source.
  if (std::ranges::count(names, "target") > 0 && std::ranges::count(names, "medium") == 0) assign("code", "source");
  return fields;
}

bool is_known_not_to_hold_codes(std::string_view name) {
  const std::string plain = normalised(name);
  return plain.starts_with("utm") || std::ranges::count(other_names, plain) > 0;
}

}  // namespace sluice::features::shortlink
