#include "features/mysql/sql.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "sluice/base/text.hpp"

namespace sluice::features::mysql {
namespace {

bool is_in_word(char c) { return is_letter(c) || is_digit(c) || c == '_'; }

// Splits SQL into lower-case words and single characters. A string or quoted name becomes just its opening quote.
std::vector<std::string> tokens_of(std::string_view sql) {
  std::vector<std::string> tokens;
  for (std::size_t at = 0; at < sql.size(); ++at) {
    const std::string_view rest = sql.substr(at);
    const char c = sql[at];
    if (c == '\'' || c == '"' || c == '`') {
      for (++at; at < sql.size() && sql[at] != c; ++at) at += sql[at] == '\\' && c != '`' ? 1 : 0;
      tokens.emplace_back(1, c);
    } else if (c == '#' || (rest.starts_with("--") && rest.size() > 2 && static_cast<unsigned char>(rest[2]) <= ' ')) {
      at = std::min(sql.find('\n', at), sql.size());
    } else if (rest.starts_with("/*") && !rest.starts_with("/*!") && !rest.starts_with("/*M!")) {
      at = std::min(sql.find("*/", at + 2), sql.size()) + 1;
    } else if (is_in_word(c)) {
      at += tokens.emplace_back(lower_case({rest.begin(), std::ranges::find_if_not(rest, is_in_word)})).size() - 1;
    } else if (static_cast<unsigned char>(c) > ' ') {
      tokens.emplace_back(1, c);
    }
  }
  return tokens;
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

std::string verb_of(const std::vector<std::string>& tokens) {
  const auto first = std::ranges::find_if(tokens, [](const std::string& token) { return token != "("; });
  return first == tokens.end() ? "" : *first;
}

}  // namespace

std::size_t count_placeholders(std::string_view sql) { return std::ranges::count(tokens_of(sql), "?"); }

Effect effect_of(std::string_view sql) {
  const std::vector<std::string> tokens = tokens_of(sql);
  const std::string verb = verb_of(tokens);
  // A stored function can write.
  if (verb == "select" && std::ranges::count(tokens, "(") > 0) return Effect::calls_functions;
  if (is_one_of(verb, {"select", "show", "describe", "desc", "explain", "table", "values"})) return Effect::reads;
  const bool writes = is_one_of(
      verb, {"insert", "update", "delete", "replace", "truncate", "create", "alter", "drop", "rename", "load"});
  return writes ? Effect::writes : Effect::unknown;
}

bool has_unnamed_columns(std::string_view sql) {
  const std::vector<std::string> tokens = tokens_of(sql);
  for (std::size_t i = 1; i < tokens.size(); ++i) {
    const bool ends_a_column = i + 1 == tokens.size() || is_one_of(tokens[i + 1], {",", ";", "from"});
    if (tokens[i] == "*" && ends_a_column) return true;
  }
  return is_one_of(verb_of(tokens), {"call", "table"});
}

}  // namespace sluice::features::mysql
