#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::features::shortlink {

// A short link. Times are Unix seconds, and 0 means unset.
struct Link {
  enum class State { active, not_started, expired };
  static constexpr std::size_t id_size = 16;

  // The stored form (format 1) is the link's id followed by a JSON object.
  static std::optional<Link> decode(std::string_view code, std::string_view stored);
  std::string encode() const;

  State state(std::int64_t now) const;
  std::int64_t created_at() const { return created_microseconds / 1'000'000; }
  // Returns the link's member of the index, which sorts by creation time.
  std::string index_entry() const;
  // Returns a digest that is equal for links that `reuse` treats as equivalent. It is empty for a link with a visit
  // limit, which is never reused.
  std::string target_digest() const;
  // Returns the link's member of the index by target: the digest, the expiry and the code. The result is empty if the
  // link has no digest.
  std::string target_entry() const;

  std::string code;
  std::string id;  // The id distinguishes this link from an earlier link with the same code.
  std::string url;
  std::int64_t created_microseconds = 0;
  std::string title;
  std::vector<std::string> tags;
  std::int64_t starts_at = 0;
  std::int64_t expires_at = 0;
  std::int64_t max_visits = 0;
  int status = 302;
  bool forward_query = true;
};

bool is_code(std::string_view text);
std::string_view code_in_index_entry(std::string_view entry);

}  // namespace sluice::features::shortlink
