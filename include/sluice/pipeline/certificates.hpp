// What the features that deal with servers' certificates share.
#pragma once

#include <string_view>

#include "sluice/base/metrics.hpp"

namespace sluice {

// In place of a file, this says that a TlsHook gives each handshake its certificate.
inline constexpr std::string_view managed_certificate = "$acme_certificate";
inline constexpr std::string_view managed_certificate_key = "$acme_certificate_key";

inline constexpr Metric certificate_expiry_metric{
    "sluice_certificate_expiry_timestamp_seconds", "",
    "When a server's certificate expires, or 0 if it has not been issued.", Metric::Kind::gauge};

}  // namespace sluice
