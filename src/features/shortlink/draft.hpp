#pragma once

#include <algorithm>

#include "features/shortlink/link.hpp"
#include "features/shortlink/target_url.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::shortlink {

// What the configuration allows of a link.
struct LinkPolicy {
  bool has_domain(std::string_view host) const { return std::ranges::count(domains, host) > 0; }

  Schemes schemes;
  std::vector<std::string> domains;
};

// A requested link that is not stored yet. Its name is empty unless the client chose a custom code.
struct Draft {
  Link link;
  std::string domain;
  bool reuse = false;
  // Only the operator may give a domain its own link under a code that already works there.
  bool may_shadow = false;
  std::int64_t clicks = 0;  // An imported link starts with its earlier clicks.
  // An imported row without a code has a digest, by which it finds the link that it made before.
  std::string row_digest;
  std::vector<std::string> aliases;
  std::string ignored_domain;
};

// The functions below throw BadInput for an invalid field.
Draft read_draft(const Fields& fields, const LinkPolicy& policy);
std::string read_code(const Fields& fields);
// Tags are given as a JSON list, or as text separated by commas or bars.
std::vector<std::string> read_tags(const nlohmann::json& given);
// Applies the fields that are present, and leaves the rest of the link unchanged.
void edit(Link& link, const Fields& fields, const Schemes& schemes);
void require_future_expiry(const Link& link);

}  // namespace sluice::features::shortlink
