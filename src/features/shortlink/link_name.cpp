#include "features/shortlink/link_name.hpp"

#include <algorithm>

#include "sluice/base/text.hpp"

namespace sluice::features::shortlink {

bool is_code(std::string_view text) {
  constexpr std::size_t longest_code = 64;
  const auto allowed = [](char c) {
    return is_letter(c) || is_digit(c) || c == '-' || c == '_' || c == '.' || c == '~';
  };
  return text.size() <= longest_code && text.find_first_not_of('.') != std::string_view::npos &&
         std::ranges::all_of(text, allowed);
}

bool is_domain(std::string_view text) {
  const auto allowed = [](char c) { return is_letter(c) || is_digit(c) || c == '-' || c == '.'; };
  return !text.empty() && text.size() <= longest_domain && std::ranges::all_of(text, allowed);
}

bool is_link_name(std::string_view text) {
  return is_code(code_of(text)) && (code_of(text) == text || is_domain(domain_of(text)));
}

}  // namespace sluice::features::shortlink
