#pragma once

#include "features/shortlink/site.hpp"

namespace sluice::features::shortlink {

// The image of a link's short URL, in the format and size that the query asks for. Throws BadInput.
Task<Verdict> answer_qr(std::string code, const Site& site, Exchange& exchange);

}  // namespace sluice::features::shortlink
