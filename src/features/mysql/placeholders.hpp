#pragma once

#include <algorithm>
#include <string_view>

namespace sluice::features::mysql {

// The question marks that are in no string, quoted name or comment.
constexpr std::size_t count_placeholders(std::string_view sql) {
  std::size_t count = 0;
  for (std::size_t at = 0; at < sql.size(); ++at) {
    const std::string_view rest = sql.substr(at);
    const char c = sql[at];
    if (c == '?') {
      ++count;
    } else if (c == '\'' || c == '"' || c == '`') {
      for (++at; at < sql.size() && sql[at] != c; ++at) at += sql[at] == '\\' && c != '`' ? 1 : 0;
    } else if (c == '#' || (rest.starts_with("--") && rest.size() > 2 && static_cast<unsigned char>(rest[2]) <= ' ')) {
      at = std::min(sql.find('\n', at), sql.size());
    } else if (rest.starts_with("/*") && !rest.starts_with("/*!") && !rest.starts_with("/*M!")) {
      at = std::min(sql.find("*/", at + 2), sql.size()) + 1;
    }
  }
  return count;
}

}  // namespace sluice::features::mysql
