#include "features/lua/receive_pattern.hpp"

#include <algorithm>
#include <cstring>

namespace sluice::features::lua {

std::optional<ReceivePattern::Match> ReceivePattern::find_in(std::string_view input) {
  if (kind == Kind::datagram) return Match{std::min(size, input.size()), input.size()};
  if (kind == Kind::exactly) return input.size() >= size ? std::optional{Match{size, size}} : std::nullopt;
  if (kind == Kind::all || input.empty()) return std::nullopt;
  if (kind == Kind::at_most) return Match{std::min(size, input.size()), std::min(size, input.size())};

  const std::string_view wanted = kind == Kind::line ? "\n" : std::string_view{delimiter};
  if (size > 0) input = input.substr(0, size + wanted.size() - 1);
  // Unlike string_view::find, memmem takes linear time for any delimiter.
  if (const void* found = ::memmem(input.data() + searched, input.size() - searched, wanted.data(), wanted.size())) {
    const auto at = static_cast<std::size_t>(static_cast<const char*>(found) - input.data());
    return Match{inclusive ? at + wanted.size() : at, at + wanted.size(), true};
  }
  searched = std::max(searched, input.size() - std::min(input.size(), wanted.size() - 1));
  while (searched < input.size() && !wanted.starts_with(input.substr(searched))) ++searched;
  return size > 0 && searched >= size ? std::optional{Match{size, size}} : std::nullopt;
}

}  // namespace sluice::features::lua
