#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace sluice {

constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return to_lower(c) >= 'a' && to_lower(c) <= 'z'; }

constexpr bool equals_ignoring_case(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i] && to_lower(a[i]) != to_lower(b[i])) return false;
  }
  return true;
}

constexpr bool starts_with_ignoring_case(std::string_view text, std::string_view prefix) {
  return equals_ignoring_case(text.substr(0, prefix.size()), prefix);
}

std::string lower_case(std::string_view text);
bool is_utf8(std::string_view text);
std::string_view trim(std::string_view text);

// Returns the text before the first separator, and leaves what follows it in `rest`.
std::string_view take_until(std::string_view& rest, char separator);

// Parses the whole text as a decimal number.
template <class Integer = std::int64_t>
std::optional<Integer> parse_integer(std::string_view text) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

void append_integer(std::string& out, std::int64_t value);

class ByteSet {
 public:
  constexpr ByteSet with(std::string_view bytes) const {
    ByteSet set = *this;
    for (const char c : bytes) set.members_[static_cast<unsigned char>(c)] = true;
    return set;
  }
  constexpr ByteSet with_range(int first, int last) const {
    ByteSet set = *this;
    for (int c = first; c <= last; ++c) set.members_[c] = true;
    return set;
  }
  constexpr bool contains(char c) const { return members_[static_cast<unsigned char>(c)]; }

  // The position of the first byte that is in the set, or the text's size.
  constexpr std::size_t find_in(std::string_view text) const {
    std::size_t i = 0;
    while (i < text.size() && !contains(text[i])) ++i;
    return i;
  }

 private:
  std::array<bool, 256> members_{};
};

namespace unsafe_in {
inline constexpr ByteSet header = ByteSet{}.with_range(0, 8).with_range(10, 31).with("\x7f");
inline constexpr ByteSet target = header.with(" \t");
inline constexpr ByteSet path = target.with("\"#%<>?\\^`{|}").with_range(128, 255);
inline constexpr ByteSet argument = path.with("&+;");
}  // namespace unsafe_in

void append_percent_encoded(std::string& out, std::string_view text, const ByteSet& unsafe);
// Writes each unsafe byte as \xHH.
void append_hex_escaped(std::string& out, std::string_view text, const ByteSet& unsafe);
// Appends the text escaped for a JSON string, without the quotes. Invalid UTF-8 becomes U+FFFD.
void append_json_escaped(std::string& out, std::string_view text);

// Appends the text escaped for HTML or XML, in an element or in a quoted attribute.
void append_html_escaped(std::string& out, std::string_view text);
// The byte that a leading "%HH" stands for.
std::optional<char> percent_escape_at(std::string_view text);
// Decodes percent escapes. A malformed escape is left as it is.
std::string percent_decoded(std::string_view text, char plus = '+');
// Decodes the name or value of a form field, in which "+" stands for a space.
std::string form_decoded(std::string_view text);
// Whether form_decoded() would return the text unchanged.
inline bool is_plain_form_text(std::string_view text) {
  return text.find('%') == std::string_view::npos && text.find('+') == std::string_view::npos;
}

std::string to_hex(std::string_view bytes);

struct StringHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view text) const { return std::hash<std::string_view>{}(text); }
};

// A map with string keys that can be searched with a string_view.
template <class T>
using StringMap = std::unordered_map<std::string, T, StringHash, std::equal_to<>>;

}  // namespace sluice
