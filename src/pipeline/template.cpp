#include "sluice/template.hpp"

#include <algorithm>

#include "sluice/exchange.hpp"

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

}  // namespace sluice
