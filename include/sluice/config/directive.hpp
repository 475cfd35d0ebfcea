#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/base/clock.hpp"

namespace sluice {

struct Position {
  std::string text() const;
  // `missing` names what the directive refers to and the configuration lacks, if that is the problem.
  [[noreturn]] void fail(std::string_view message, std::string_view missing = {}) const;

  std::shared_ptr<const std::string> file;
  int line = 0;
  std::optional<std::size_t> directive_offset;  // The directive starts at this byte of the file.
};

// The text has one line for each problem.
class ConfigError : public std::runtime_error {
 public:
  explicit ConfigError(const std::string& text, Position where = {}, std::string_view missing_name = {})
      : runtime_error(text), position(std::move(where)), missing(missing_name) {}

  Position position;
  std::string missing;
};

// The text `; did you mean "NAME"?`, or empty text unless `given` is a slip of the keyboard for exactly one name.
std::string suggestion(std::string_view given, const std::vector<std::string_view>& names);

struct Directive;

// One word of a directive. Each reader throws a ConfigError that names the file, line and value.
class Argument {
 public:
  // The part of the text that came from ${env:} or ${file:}.
  struct Expansion {
    std::size_t offset;
    std::size_t size;
    std::string source;
  };

  Argument(const Directive& directive, Position position, std::string text, std::vector<Expansion> expansions = {});

  const std::string& text() const { return text_; }
  // The word as written. Messages use this, because text() may hold a secret.
  std::string shown() const;
  const std::vector<Expansion>& expansions() const { return expansions_; }
  const Directive& directive() const { return *directive_; }
  Argument slice(std::size_t offset, std::size_t size = std::string::npos) const;
  bool operator==(std::string_view text) const { return text_ == text; }

  bool flag() const;
  std::int64_t integer(std::int64_t least, std::int64_t most) const;
  std::uint64_t size() const;  // Reads a size such as 512, 8k, 1m or 2g.
  Duration duration() const;   // Reads a time such as 500ms, 10s or 1h30m. A bare number is seconds.
  std::size_t one_of(const std::vector<std::string_view>& names) const;
  const std::string& field_name() const;

  [[noreturn]] void fail(std::string_view message, std::string_view missing = {}) const;
  [[noreturn]] void fail_expecting(std::string_view expected) const;

 private:
  const Directive* directive_;
  Position position_;
  std::string text_;
  std::vector<Expansion> expansions_;
};

using Directives = std::span<const Directive* const>;

// A node of the configuration tree, which lives as long as the configuration does.
struct Directive {
  const Argument& operator[](std::size_t index) const { return args.at(index); }

  // Searches only this block's own directives.
  const Directive* find(std::string_view child_name) const;
  Directives all(std::string_view child_name) const;
  // Searches this block, and then the nearest enclosing block that has the directive, as nginx inherits.
  const Directive* inherited(std::string_view child_name) const;
  // Every directive of this name in the block that inherited() finds.
  Directives inherited_all(std::string_view child_name) const;
  // The arguments of all those directives, for a directive whose repeats add up.
  std::vector<Argument> inherited_words(std::string_view child_name) const;
  // The first argument of what find() and inherited() give, or null.
  const Argument* value(std::string_view child_name) const;
  const Argument* inherited_value(std::string_view child_name) const;

  // This block or the nearest enclosing block that has the name, or null if there is none.
  const Directive* enclosing(std::string_view block_name) const {
    return name == block_name ? this : parent ? parent->enclosing(block_name) : nullptr;
  }

  Directive& add_child(std::string child_name, Position child_position);
  [[noreturn]] void fail(std::string_view message, std::string_view missing = {}) const {
    position.fail(message, missing);
  }

  std::string name;
  std::vector<Argument> args;
  Position position;
  const Directive* parent = nullptr;
  std::vector<std::unique_ptr<Directive>> children;
  std::map<std::string, std::vector<const Directive*>, std::less<>> children_by_name;
};

// A directive's trailing `name=value` and `flag` words. In `known`, the names that take a value end with "=".
class Options {
 public:
  Options(const Directive& directive, std::size_t first, const std::vector<std::string_view>& known);

  const Argument* find(std::string_view name) const;
  const Argument& required(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }

 private:
  const Directive& directive_;
  std::map<std::string, Argument, std::less<>> given_;
};

// Things that the configuration declares by name, such as zones. Repeats and dangling names are errors.
template <class T>
class Named {
 public:
  explicit Named(std::string_view kind) : kind_(kind) {}

  T& add(const Argument& name, T value) {
    const auto [place, added] = items_.emplace(name.text(), std::move(value));
    if (!added) name.fail("duplicate " + kind_ + " \"" + name.shown() + '"');
    return place->second;
  }
  const T* find(std::string_view name) const {
    const auto place = items_.find(name);
    return place == items_.end() ? nullptr : &place->second;
  }
  const T& at(const Argument& name) const {
    if (const T* item = find(name.text())) return *item;
    name.fail("unknown " + kind_ + " \"" + name.shown() + '"' + suggestion(name.text(), names()), name.text());
  }
  std::vector<std::string_view> names() const {
    std::vector<std::string_view> names;
    names.reserve(items_.size());
    for (const auto& item : items_) names.push_back(item.first);
    return names;
  }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::string kind_;
  std::map<std::string, T, std::less<>> items_;
};

// Where a directive may stand, and its shape.
struct DirectiveRule {
  static constexpr std::size_t many = std::numeric_limits<std::size_t>::max();

  std::string_view name;
  std::vector<std::string_view> in;  // These are the names of the allowed blocks. "main" is the top level.
  std::size_t least_args = 1;
  std::size_t most_args = 1;
  bool repeats = false;
  bool block = false;
  // Each line of the block becomes a directive named "entry", with every word as an argument.
  bool holds_data = false;
  bool makes_reply = false;
};

inline const std::vector<std::string_view> any_http_level{"http", "server", "location"};
inline const std::vector<std::string_view> any_http_level_or_if{"http", "server", "location", "if"};
inline const std::vector<std::string_view> any_http_level_or_limit_except{"http", "server", "location", "limit_except"};

// Parses a size such as 512, 8k, 1m or 2g.
std::optional<std::uint64_t> parse_size(std::string_view text);

}  // namespace sluice
