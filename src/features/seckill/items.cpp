#include "features/seckill/items.hpp"

#include <nlohmann/json.hpp>

#include "sluice/base/json.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::seckill {
namespace {

using Json = nlohmann::json;

constexpr std::size_t most_items = 200;
constexpr std::size_t longest_name = 64;

void check_name(const std::string& name) {
  if (name.empty() || name.size() > longest_name || unsafe_in::header.find_in(name) != name.size() ||
      trim(name) != name)
    throw BadInput{"an item's name must be a line of 1 to 64 bytes, with no space at either end"};
}

}  // namespace

Basket Basket::parse(std::string_view text) {
  constexpr std::size_t longest_text = 64 * 1024;
  const Json given = text.size() <= longest_text ? parse_json(text) : Json{};
  if (!given.is_object() || given.size() > most_items)
    throw BadInput{R"(items must be a JSON object of up to 200 names and quantities, such as {"adult":2})"};
  Basket basket;
  Json wanted;
  for (const auto& [name, value] : given.items()) {
    check_name(name);
    const std::int64_t units = Fields{given}.integer(name.c_str(), 0, largest_quantity).value_or(0);
    if (units > 0) wanted[name] = units;
    basket.quantity += units;
  }
  if (basket.quantity == 0) throw BadInput{"items must ask for at least one unit"};
  basket.items = json_text(wanted);
  return basket;
}

std::string read_item_changes(const Json& given) {
  // A form can give an object only as text.
  const Json items = given.is_string() ? parse_json(given.get<std::string>()) : given;
  if (!items.is_object() || items.empty() || items.size() > most_items)
    throw BadInput{R"(items must be an object of 1 to 200 items, such as {"adult":{"total":400}})"};
  Json changes;
  for (const auto& [name, item] : items.items()) {
    check_name(name);
    Json& change = changes[name];
    if (item.is_null()) continue;
    if (!item.is_object()) throw BadInput{R"(each of the items must be an object, such as {"total":400,"per_user":4})"};
    const Fields fields{item};
    fields.refuse_all_but({"total", "per_user"});
    change = Json::object();
    if (const auto total = fields.integer("total", 0, largest_total)) change["total"] = *total;
    if (fields.mentions("per_user")) change["per_user"] = fields.integer("per_user", 1, largest_total).value_or(0);
  }
  return json_text(changes);
}

Json describe_items(const SaleState& state) {
  if (!state.items) return {};
  Json items = parse_json(*state.items);
  for (Json& item : items) {
    const auto count = [&item](const char* name) { return item.at(name).get<std::int64_t>(); };
    item["available"] = count("total") - count("held") - count("confirmed");
    item["per_user"] = unless_zero(count("per_user"));
  }
  return items;
}

}  // namespace sluice::features::seckill
