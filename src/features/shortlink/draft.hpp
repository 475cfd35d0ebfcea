#pragma once

#include "features/shortlink/link.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::shortlink {

// A link that is asked for. Its code is empty unless one was chosen.
struct Draft {
  Link link;
  bool reuse = false;
  std::int64_t clicks = 0;  // brought from elsewhere
};

// All three throw BadInput.
Draft read_draft(const Fields& fields);
// Changes what the fields mention.
void edit(Link& link, const Fields& fields);
void require_future_expiry(const Link& link);

}  // namespace sluice::features::shortlink
