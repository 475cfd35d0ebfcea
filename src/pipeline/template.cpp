#include "sluice/pipeline/template.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice {

std::string_view Template::render(Exchange& exchange) const {
  const auto text_of = [&exchange](const Part& part) -> std::string_view {
    return part.variable ? part.variable->read(exchange).value_or("") : part.literal;
  };
  if (parts_.empty()) return "";
  if (parts_.size() == 1) return text_of(parts_[0]);

  void* storage = exchange.arena.allocate(parts_.size() * sizeof(std::string_view), alignof(std::string_view));
  auto* const pieces = static_cast<std::string_view*>(storage);
  std::size_t size = 0;
  for (std::size_t i = 0; i < parts_.size(); ++i) size += std::construct_at(pieces + i, text_of(parts_[i]))->size();
  char* const rendered = exchange.arena.allocate_text(size);
  char* end = rendered;
  for (std::size_t i = 0; i < parts_.size(); ++i) end += pieces[i].copy(end, pieces[i].size());
  return {rendered, size};
}

std::optional<std::string_view> Template::constant() const {
  if (parts_.empty()) return "";
  if (parts_.size() > 1 || parts_[0].variable) return std::nullopt;
  return parts_[0].literal;
}

Sources Template::sources() const {
  Sources all = 0;
  for (const Part& part : parts_) all |= part.variable ? part.variable->sources : 0;
  return all;
}

std::string_view Template::render_for_storage(Exchange& exchange) const {
  const auto reads_json = [](const Part& part) { return part.variable && part.variable->read_json; };
  if ((sources() & source::json) == 0) return render(exchange);
  // The member may have been copied by `set`, which turns the member of a malformed body into empty text.
  const std::optional<std::string_view> body = exchange.body.text();
  const bool is_checked = std::ranges::any_of(parts_, reads_json);
  if (!is_checked && body && !body->empty() && !nlohmann::json::accept(*body))
    throw BadInput{"the body must be a JSON object", "bad_json"};
  std::string text;
  for (const Part& part : parts_) {
    if (!reads_json(part)) {
      text += part.variable ? part.variable->read(exchange).value_or("") : part.literal;
    } else if (const JsonMember member = part.variable->read_json(exchange); member.type != JsonMember::Type::null) {
      text += member.text;
    }
  }
  return exchange.arena.keep(text);
}

}  // namespace sluice
