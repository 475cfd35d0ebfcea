#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "features/shortlink/link_name.hpp"
#include "features/shortlink/routing.hpp"

namespace sluice::features::shortlink {

// A short link. Times are Unix seconds, and 0 means unset.
struct Link {
  enum class State { active, not_started, expired };
  static constexpr std::size_t id_size = 16;

  // The stored form is the link's id followed by a JSON object. It is format 1 unless the object has a `format`.
  static std::optional<Link> decode(std::string_view name, std::string_view stored);
  std::string encode() const;

  // The version changes with every edit.
  std::string version() const;
  const std::string& name() const { return new_name.empty() ? stored_name : new_name; }
  // Whether some visits go elsewhere than to `url`, or are asked for a password first.
  bool has_conditions() const {
    return !rules.empty() || !variants.empty() || !fallback_url.empty() || !password_hash.empty();
  }
  State state(std::int64_t now) const;
  std::int64_t created_at() const { return created_microseconds / 1'000'000; }
  // Returns the link's member of the index, which sorts by creation time.
  std::string index_entry() const;
  // Returns a digest that is equal for links that `reuse` treats as equivalent. It is empty for a link with a visit
  // limit or conditions, which is never reused.
  std::string target_digest() const;
  // Returns the link's member of the index by target: the digest, the expiry and the code. The result is empty if the
  // link has no digest.
  std::string target_entry() const;

  std::string stored_name;  // The link and its statistics stay under its first name when it is renamed.
  std::string id;           // The id distinguishes this link from an earlier link with the same code.
  std::string url;
  std::int64_t created_microseconds = 0;
  std::string title;
  std::vector<std::string> tags;
  std::int64_t starts_at = 0;
  std::int64_t expires_at = 0;
  std::int64_t max_visits = 0;
  int status = 302;
  bool forward_query = true;
  std::vector<Rule> rules;
  std::vector<Variant> variants;
  std::string fallback_url;
  std::string password_hash;
  std::vector<std::string> aliases;
  std::string new_name;  // This is one of the aliases, or is empty.
};

std::string_view name_in_index_entry(std::string_view entry);

}  // namespace sluice::features::shortlink
