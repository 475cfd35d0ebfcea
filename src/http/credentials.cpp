#include "sluice/http/credentials.hpp"

#include <algorithm>

#include "sluice/base/text.hpp"

namespace sluice {
namespace {

bool is_credential_word(std::string_view word) {
  // The endings cover words that are run together, such as "apikey" and "PHPSESSID".
  constexpr std::string_view endings[] = {"key",     "token",     "secret", "password",   "passwd",    "jwt",   "auth",
                                          "session", "sessionid", "sessid", "credential", "signature", "cookie"};
  constexpr std::string_view words[] = {
      "authorization", "authentication", "bearer", "credentials", "sid", "sig", "pwd"};
  const auto ends_it = [word](std::string_view ending) {
    return word.size() >= ending.size() && equals_ignoring_case(word.substr(word.size() - ending.size()), ending);
  };
  return std::ranges::any_of(endings, ends_it) ||
         std::ranges::any_of(words, [word](std::string_view known) { return equals_ignoring_case(word, known); });
}

}  // namespace

bool names_a_credential(std::string_view name) {
  while (!name.empty()) {
    const std::string_view word{name.begin(), std::ranges::find_if_not(name, is_letter)};
    if (word.size() >= 3 && is_credential_word(word)) return true;
    name.remove_prefix(std::min(name.size(), word.size() + 1));
  }
  return false;
}

bool query_has_credential(std::string_view text) {
  for (std::size_t equals = text.find('='); equals != std::string_view::npos; equals = text.find('=')) {
    const std::string_view before = text.substr(0, equals);
    if (names_a_credential(before.substr(before.find_last_of("?&/") + 1))) return true;
    text.remove_prefix(equals + 1);
  }
  return false;
}

std::optional<std::string_view> presented_key(const Headers& headers, std::string_view name) {
  const std::string_view key = headers.find(name).value_or("");
  const auto differs = [&](const Field& field) { return equals_ignoring_case(field.name, name) && field.value != key; };
  if (std::ranges::any_of(headers, differs)) return std::nullopt;
  return equals_ignoring_case(name, "Authorization") && !bearer_token(headers).empty() ? bearer_token(headers) : key;
}

}  // namespace sluice
