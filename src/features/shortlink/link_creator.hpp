#pragma once

#include "features/shortlink/draft.hpp"
#include "features/shortlink/link_location.hpp"

namespace sluice::features::shortlink {

inline constexpr Error code_taken{400, "code_taken", "custom code already exists"};
inline constexpr Error code_unreachable{400, "code_unreachable",
                                        "this custom code would not be routed to the redirect"};

struct CreateResult {
  std::optional<Error> error;
  Link link;
  bool reused = false;
};

// Stores a new link under its custom code or a generated code. With `reuse`, an equivalent link may be returned
// instead.
Task<CreateResult> create_link(Draft draft, const LinkLocation& location, Exchange& exchange);

}  // namespace sluice::features::shortlink
