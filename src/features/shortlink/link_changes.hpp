#pragma once

#include "features/shortlink/link_location.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::shortlink {

// These are the admin API's handlers. They throw BadInput.
Task<Verdict> read_link(const LinkLocation& location, AdminCall& call);
Task<Verdict> edit_link(const LinkLocation& location, AdminCall& call);
Task<Verdict> delete_link(const LinkLocation& location, AdminCall& call);
Task<Verdict> change_many_links(const LinkLocation& location, AdminCall& call);

// Makes another name lead to the link.
Task<std::optional<Error>> add_alias(const Link& link, std::string name, const LinkLocation& location,
                                     Exchange& exchange);

}  // namespace sluice::features::shortlink
