#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace sluice::features::consumers {

// Consumers are divided by name among partitions, each of which is in one Cluster slot.
inline constexpr std::size_t partitions = 16;
std::size_t partition_of(std::string_view consumer);

// A key is "slk_", an id whose first digit is its partition, a random part, and a MAC of all that. The MAC lets a
// gateway refuse a guess without asking Redis, and is not what proves the key.
class ApiKey {
 public:
  static std::string make(std::size_t partition, std::string_view secret);
  // The result is absent unless the text has a key's form. It holds a view of the text.
  static std::optional<ApiKey> parse(std::string_view text);

  std::string_view text() const { return text_; }
  std::string_view id() const;
  std::size_t partition() const;
  bool is_signed_with(std::string_view secret) const;
  std::string digest() const;

 private:
  explicit ApiKey(std::string_view text) : text_(text) {}

  std::string_view text_;
};

}  // namespace sluice::features::consumers
