#pragma once

#include <cstdint>

#include "sluice/net/x509.hpp"

namespace sluice {

// The period in which a certificate is valid, in Unix seconds.
struct Validity {
  std::int64_t starts_at = 0;
  std::int64_t expires_at = 0;
};

Validity validity_of(const Certificate& certificate);

}  // namespace sluice
