#include "config/lua_lexemes.hpp"

#include <algorithm>
#include <string>

namespace sluice {
namespace {

// The size of the long string, such as [==[ ]==], at the start of the text, or 0 if there is none.
std::size_t long_string_size(std::string_view text) {
  const std::size_t level = text.starts_with('[') ? text.find_first_not_of('=', 1) : std::string_view::npos;
  if (level == std::string_view::npos || text[level] != '[') return 0;
  const std::size_t end = text.find(']' + std::string(level - 1, '=') + ']', level + 1);
  return end == std::string_view::npos ? text.size() : end + level + 1;
}

// An unterminated string ends at the end of its line, so that Lua reports the error itself.
std::size_t quoted_string_size(std::string_view text) {
  std::size_t size = 1;
  while (size < text.size() && text[size] != text[0] && text[size] != '\n') {
    const std::string_view rest = text.substr(size);
    if (rest.starts_with("\\z")) {
      size = std::min(text.find_first_not_of(" \t\r\n\f\v", size + 2), text.size());
    } else {
      size += rest.starts_with("\\\r\n") ? 3 : rest[0] == '\\' ? 2 : 1;
    }
  }
  return std::min(size + 1, text.size());
}

}  // namespace

std::size_t lua_lexeme_size(std::string_view text) {
  if (text[0] == '"' || text[0] == '\'') return quoted_string_size(text);
  if (!text.starts_with("--")) return std::max<std::size_t>(1, long_string_size(text));
  const std::size_t long_comment = long_string_size(text.substr(2));
  return long_comment > 0 ? 2 + long_comment : std::min(text.find_first_of("\r\n"), text.size());
}

}  // namespace sluice
