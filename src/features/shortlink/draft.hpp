#pragma once

#include "features/shortlink/link.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::shortlink {

// A requested link that is not stored yet. Its code is empty unless the client chose a custom code.
struct Draft {
  Link link;
  bool reuse = false;
  std::int64_t clicks = 0;  // An imported link starts with its earlier clicks.
};

// The functions below throw BadInput for an invalid field.
Draft read_draft(const Fields& fields);
// Applies the fields that are present, and leaves the rest of the link unchanged.
void edit(Link& link, const Fields& fields);
void require_future_expiry(const Link& link);

}  // namespace sluice::features::shortlink
