#include "features/sub_filter/replacer.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

namespace sluice::features::sub_filter {

Replacer::Replacer(std::vector<Substitution> substitutions, bool once)
    : substitutions_(std::move(substitutions)), once_(once) {
  std::erase_if(substitutions_, [](const Substitution& one) { return one.sought.empty(); });
  for (const Substitution& one : substitutions_) {
    const char first = to_lower(one.sought[0]);
    first_bytes_ =
        first_bytes_.with(std::string{first, static_cast<char>(std::toupper(static_cast<unsigned char>(first)))});
  }
}

void Replacer::feed(std::string_view piece, bool last) {
  rest_ = held_.empty() ? piece : std::string_view{held_ += piece};
  is_last_ = last;
}

bool Replacer::take(std::string& out, std::size_t most) {
  while (true) {
    const std::size_t plain = substitutions_.empty() ? rest_.size() : first_bytes_.find_in(rest_);
    out += rest_.substr(0, plain);
    rest_.remove_prefix(plain);
    if (rest_.empty()) break;
    if (out.size() >= most) return true;

    const auto match = std::ranges::find_if(substitutions_, [this](const Substitution& one) {
      return starts_with_ignoring_case(rest_, is_last_ ? one.sought : one.sought.substr(0, rest_.size()));
    });
    if (match != substitutions_.end() && match->sought.size() > rest_.size()) break;
    out += match == substitutions_.end() ? rest_.substr(0, 1) : match->replacement;
    rest_.remove_prefix(match == substitutions_.end() ? 1 : match->sought.size());
    if (match != substitutions_.end() && once_) substitutions_.erase(match);
  }
  held_ = std::string{std::exchange(rest_, {})};
  return false;
}

}  // namespace sluice::features::sub_filter
