#include "sluice/base/text.hpp"

#include <algorithm>

#include <boost/algorithm/hex.hpp>
#include <boost/nowide/utf/utf.hpp>
#include <nlohmann/json.hpp>

#include "sluice/base/json.hpp"

namespace sluice {
namespace {

void append_escaped(std::string& out, std::string_view text, const ByteSet& unsafe, std::string_view marker) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  while (true) {
    const std::size_t safe = unsafe.find_in(text);
    out.append(text.data(), safe);
    if (safe == text.size()) return;
    const auto byte = static_cast<unsigned char>(text[safe]);
    out += marker;
    out += digits[byte >> 4];
    out += digits[byte & 15];
    text.remove_prefix(safe + 1);
  }
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lowered{text};
  std::ranges::transform(lowered, lowered.begin(), to_lower);
  return lowered;
}

bool is_utf8(std::string_view text) {
  for (const char* next = text.begin(); next != text.end();) {
    if (!boost::nowide::utf::is_valid_codepoint(boost::nowide::utf::utf_traits<char>::decode(next, text.end())))
      return false;
  }
  return true;
}

std::string_view trim(std::string_view text) {
  constexpr ByteSet blanks = ByteSet{}.with(" \t\r\n");
  while (!text.empty() && blanks.contains(text.front())) text.remove_prefix(1);
  while (!text.empty() && blanks.contains(text.back())) text.remove_suffix(1);
  return text;
}

std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view taken = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(taken.size() + 1, rest.size()));
  return taken;
}

void append_integer(std::string& out, std::int64_t value) {
  char digits[20];
  out.append(digits, std::to_chars(digits, digits + sizeof digits, value).ptr - digits);
}

void append_percent_encoded(std::string& out, std::string_view text, const ByteSet& unsafe) {
  append_escaped(out, text, unsafe, "%");
}

void append_hex_escaped(std::string& out, std::string_view text, const ByteSet& unsafe) {
  append_escaped(out, text, unsafe, "\\x");
}

void append_json_escaped(std::string& out, std::string_view text) {
  static constexpr ByteSet special = ByteSet{}.with_range(0, 31).with("\"\\").with_range(128, 255);
  if (special.find_in(text) == text.size()) {
    out += text;
    return;
  }
  const std::string quoted = json_text(text);
  out.append(quoted, 1, quoted.size() - 2);
}

std::optional<char> percent_escape_at(std::string_view text) {
  if (text.size() < 3 || text[0] != '%') return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(text.data() + 1, text.data() + 3, byte, 16).ptr != text.data() + 3) return std::nullopt;
  return static_cast<char>(byte);
}

std::string percent_decoded(std::string_view text, char plus) {
  std::string decoded(text.size(), '\0');
  char* end = decoded.data();
  while (!text.empty()) {
    const std::optional<char> escaped = text[0] == '%' ? percent_escape_at(text) : std::nullopt;
    *end++ = escaped.value_or(text[0] == '+' ? plus : text[0]);
    text.remove_prefix(escaped ? 3 : 1);
  }
  decoded.resize(end - decoded.data());
  return decoded;
}

std::string form_decoded(std::string_view text) { return percent_decoded(text, ' '); }

std::string to_hex(std::string_view bytes) {
  std::string hex(2 * bytes.size(), 0);
  boost::algorithm::hex_lower(bytes.begin(), bytes.end(), hex.begin());
  return hex;
}

void append_html_escaped(std::string& out, std::string_view text) {
  constexpr std::string_view special = "<>&\"'";
  constexpr std::string_view entities[] = {"&lt;", "&gt;", "&amp;", "&quot;", "&#39;"};
  for (const char c : text) {
    const std::size_t index = special.find(c);
    out += index == std::string_view::npos ? std::string_view{&c, 1} : entities[index];
  }
}

}  // namespace sluice
