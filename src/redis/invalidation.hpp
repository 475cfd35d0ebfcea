#pragma once

#include <string>
#include <string_view>

namespace sluice::redis {

// An order to drop one key, or every key with a prefix, from a near cache.
struct Invalidation {
  enum class Scope { key, prefix };

  static Invalidation everything() { return {Scope::prefix, ""}; }

  // The published form is "k" and a key, or "p" and a prefix. Any other message invalidates everything.
  static Invalidation decode(std::string_view message) {
    if (message.starts_with('k')) return {Scope::key, std::string{message.substr(1)}};
    if (message.starts_with('p')) return {Scope::prefix, std::string{message.substr(1)}};
    return everything();
  }
  std::string encode() const { return (scope == Scope::key ? 'k' : 'p') + text; }

  Scope scope;
  std::string text;
};

}  // namespace sluice::redis
