#include "sluice/pipeline/exchange_parts.hpp"

namespace sluice {

void VariableValues::assign(const Variable& variable, std::string_view value) {
  if (shared_with_) return shared_with_->assign(variable, shared_arena_->keep(value));
  for (auto& [known, old_value] : assigned_) {
    if (known != &variable) continue;
    old_value = value;
    return;
  }
  assigned_.emplace_back(&variable, value);
}

void VariableValues::share_with(VariableValues& other, Arena& arena) {
  shared_with_ = &other;
  shared_arena_ = &arena;
}

void VariableValues::copy_from(const VariableValues& other, Arena& arena) {
  const VariableValues* owner = &other;
  while (owner->shared_with_) owner = owner->shared_with_;
  for (const auto& [variable, value] : owner->assigned_) assigned_.emplace_back(variable, arena.keep(value));
  for (std::size_t i = 0; i < captures.size(); ++i) {
    if (other.captures[i].data()) captures[i] = arena.keep(other.captures[i]);
  }
  has_captures = true;
}

}  // namespace sluice
