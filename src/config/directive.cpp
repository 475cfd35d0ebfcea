#include "sluice/config/directive.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "sluice/base/text.hpp"

namespace sluice {
namespace {

// Counts the letters that are added, dropped or replaced, and the neighbours that are swapped.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  const auto same = [&](std::size_t i, std::size_t j) { return to_lower(a[i - 1]) == to_lower(b[j - 1]); };
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      cost[i][j] = i == 0 || j == 0
                       ? i + j
                       : std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

}  // namespace

std::string Position::text() const { return fmt::format("{}:{}", file ? *file : "configuration", line); }

void Position::fail(std::string_view message, std::string_view missing) const {
  throw ConfigError{fmt::format("{}: {}", text(), message), *this, missing};
}

std::string suggestion(std::string_view given, const std::vector<std::string_view>& names) {
  constexpr std::size_t longest_compared = 128;
  if (given.size() > longest_compared) return "";
  std::string_view nearest;
  constexpr std::size_t shortest_with_two_slips = 8;
  std::size_t least = given.size() < shortest_with_two_slips ? 2 : 3;
  for (const std::string_view name : names) {
    if (name.size() > given.size() + 2 || name.size() + 2 < given.size() || name == nearest) continue;
    const std::size_t distance = edit_distance(given, name);
    if (distance <= least) nearest = distance < least ? name : "";
    least = std::min(least, distance);
  }
  return nearest.empty() ? "" : fmt::format("; did you mean \"{}\"?", nearest);
}

Directives Directive::all(std::string_view child_name) const {
  const auto place = children_by_name.find(child_name);
  return place == children_by_name.end() ? Directives{} : place->second;
}

const Directive* Directive::find(std::string_view child_name) const {
  const Directives found = all(child_name);
  return found.empty() ? nullptr : found.front();
}

const Directive* Directive::inherited(std::string_view child_name) const {
  for (const Directive* block = this; block; block = block->parent) {
    if (const Directive* found = block->find(child_name)) return found;
  }
  return nullptr;
}

Directives Directive::inherited_all(std::string_view child_name) const {
  const Directive* nearest = inherited(child_name);
  return nearest ? nearest->parent->all(child_name) : Directives{};
}

std::vector<Argument> Directive::inherited_words(std::string_view child_name) const {
  std::vector<Argument> words;
  for (const Directive* one : inherited_all(child_name)) words.insert(words.end(), one->args.begin(), one->args.end());
  return words;
}

const Argument* Directive::value(std::string_view child_name) const {
  const Directive* found = find(child_name);
  return found ? &(*found)[0] : nullptr;
}

const Argument* Directive::inherited_value(std::string_view child_name) const {
  const Directive* found = inherited(child_name);
  return found ? &(*found)[0] : nullptr;
}

Directive& Directive::add_child(std::string child_name, Position child_position) {
  Directive& child = *children.emplace_back(std::make_unique<Directive>());
  child.name = std::move(child_name);
  child.position = std::move(child_position);
  child.parent = this;
  children_by_name[child.name].push_back(&child);
  return child;
}

Options::Options(const Directive& directive, std::size_t first, const std::vector<std::string_view>& known)
    : directive_(directive) {
  for (std::size_t i = first; i < directive.args.size(); ++i) {
    const Argument& word = directive[i];
    const std::size_t name_size = std::min(word.text().find('='), word.text().size());
    const Argument written = word.slice(0, name_size + 1);
    if (std::ranges::count(known, written.text()) == 0) {
      word.fail(fmt::format(R"(unknown option "{}" in "{}"{})", written.shown(), directive.name,
                            suggestion(written.text(), known)));
    }
    if (!given_.emplace(word.text().substr(0, name_size), word.slice(written.text().size())).second) {
      word.fail(fmt::format(R"(option "{}" is given twice in "{}")", written.shown(), directive.name));
    }
  }
}

const Argument* Options::find(std::string_view name) const {
  const auto place = given_.find(name);
  return place == given_.end() ? nullptr : &place->second;
}

const Argument& Options::required(std::string_view name) const {
  if (const Argument* value = find(name)) return *value;
  directive_.fail(fmt::format(R"("{}" needs the option "{}=")", directive_.name, name));
}

}  // namespace sluice
