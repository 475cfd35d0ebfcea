#pragma once

#include "features/shortlink/draft.hpp"
#include "features/shortlink/site.hpp"

namespace sluice::features::shortlink {

inline constexpr Error code_taken{400, "code_taken", "custom code already exists"};
inline constexpr Error code_unreachable{400, "code_unreachable",
                                        "this custom code would not be routed to the redirect"};

struct Created {
  std::optional<Error> error;
  Link link;
  bool reused = false;
};

Task<Created> create_link(Draft draft, const Site& site, Exchange& exchange);

}  // namespace sluice::features::shortlink
