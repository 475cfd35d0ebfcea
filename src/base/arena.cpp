#include "sluice/base/arena.hpp"

#include <charconv>

namespace sluice {

std::string_view Arena::keep_integer(std::int64_t value) {
  constexpr std::size_t longest = 20;
  char* digits = allocate_text(longest);
  return {digits, std::to_chars(digits, digits + longest, value).ptr};
}

std::string_view Arena::join(std::initializer_list<std::string_view> pieces) {
  std::size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  char* const joined = allocate_text(size);
  char* end = joined;
  // This avoids std::ranges::copy, which g++ 12 runs a byte at a time.
  for (const std::string_view piece : pieces) end += piece.copy(end, piece.size());
  return {joined, size};
}

}  // namespace sluice
