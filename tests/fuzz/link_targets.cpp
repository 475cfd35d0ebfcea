// Checks that an accepted target URL is printable ASCII, and that normalising it again changes nothing.

#include <algorithm>

#include "features/shortlink/target_url.hpp"
#include "fuzz.hpp"

void sluice::try_input(std::string_view input) {
  using namespace features::shortlink;
  const std::optional<std::string> target = normalise_target(input);
  if (!target) return;
  require(std::ranges::all_of(*target, [](char c) { return c > ' ' && c < 127; }));
  require(normalise_target(*target) == target);
  require(with_query(*target, "a=1").find("a=1") != std::string::npos);
}
