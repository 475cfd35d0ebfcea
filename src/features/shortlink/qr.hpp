#pragma once

#include "features/shortlink/link_location.hpp"

namespace sluice::features::shortlink {

// Responds with a QR code of a link's short URL, in the format and size that the query asks for. Throws BadInput.
Task<Verdict> handle_qr(std::string code, const LinkLocation& location, Exchange& exchange);

}  // namespace sluice::features::shortlink
