#include "sluice/config/directive.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "sluice/base/text.hpp"

namespace sluice {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (to_lower(letter) == to_lower(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string Position::text() const { return fmt::format("{}:{}", file ? *file : "configuration", line); }

void Position::fail(std::string_view message) const { throw ConfigError{fmt::format("{}: {}", text(), message)}; }

std::string suggestion(std::string_view given, const std::vector<std::string_view>& names) {
  constexpr std::size_t longest_compared = 128;
  if (given.size() > longest_compared) return "";
  std::string_view nearest;
  std::size_t least = std::max<std::size_t>(2, given.size() / 2) + 1;
  for (const std::string_view name : names) {
    const std::size_t distance = edit_distance(given, name);
    if (distance >= least) continue;
    least = distance;
    nearest = name;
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
