#include "features/consumers/consumer.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "sluice/base/json.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::consumers {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(IssuedKey, id, digest, created_at, expires_at)

namespace {

using Json = nlohmann::json;

constexpr std::size_t longest_name = 128;
constexpr std::size_t most_meta_entries = 32;
constexpr std::size_t most_meta_bytes = 4096;

bool is_plain(std::string_view text) { return is_utf8(text) && unsafe_in::header.find_in(text) == text.size(); }

decltype(Consumer::meta) read_meta(const Json& given) {
  // A form can give an object only as text.
  const Json object = given.is_string() ? parse_json(given.get<std::string>()) : given;
  if (!object.is_object() || object.size() > most_meta_entries)
    throw BadInput{"meta must be an object of at most 32 members"};
  decltype(Consumer::meta) meta;
  std::size_t bytes = 0;
  for (const auto& [name, value] : object.items()) {
    const auto is_allowed = [](char c) { return is_letter(c) || is_digit(c) || c == '_'; };
    if (name.empty() || !std::ranges::all_of(name, is_allowed))
      throw BadInput{"a name in meta may have only letters, digits and underscores, as a variable's does"};
    if (value.is_null()) continue;
    const std::string& text = meta[name] = value.is_string() ? value.get<std::string>() : value.dump();
    if (value.is_structured() || !is_plain(text))
      throw BadInput{"a value in meta must be a line of text, a number or a boolean"};
    if ((bytes += name.size() + text.size()) > most_meta_bytes) throw BadInput{"meta may hold at most 4 KiB"};
  }
  return meta;
}

}  // namespace

void check_name(std::string_view name) {
  if (name.size() > longest_name || !is_plain(name) || trim(name) != name)
    throw BadInput{"a consumer's name must be a line of at most 128 bytes of UTF-8, with no space at either end"};
}

std::optional<Consumer> Consumer::parse(std::string_view name, std::string_view record) {
  try {
    const Json fields = Json::parse(record);
    return Consumer{std::string{name},     fields.at("plan"),       fields.at("meta"),
                    fields.at("disabled"), fields.at("created_at"), fields.at("keys")};
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

std::string Consumer::record() const {
  return json_text(
      {{"plan", plan}, {"meta", meta}, {"disabled", disabled}, {"created_at", created_at}, {"keys", keys}});
}

Json Consumer::described() const {
  Json listed = Json::array();
  for (const IssuedKey& key : keys)
    listed.push_back({{"id", key.id}, {"created_at", key.created_at}, {"expires_at", unless_zero(key.expires_at)}});
  return {{"name", name},
          {"plan", plan},
          {"meta", meta},
          {"disabled", disabled},
          {"created_at", created_at},
          {"keys", std::move(listed)}};
}

void Consumer::apply(const Json& changes) {
  const Fields fields{changes};
  fields.refuse_all_but({"plan", "meta", "disabled"});
  if (fields.mentions("plan")) plan = trim(fields.text("plan", longest_name).value_or(""));
  if (!is_plain(plan)) throw BadInput{"plan must be a line of text"};
  if (fields.mentions("meta")) meta = fields.find("meta") ? read_meta(*fields.find("meta")) : decltype(meta){};
  disabled = fields.flag("disabled").value_or(disabled);
}

}  // namespace sluice::features::consumers
