#pragma once

#include <optional>
#include <string>

#include "sluice/loop.hpp"
#include "sluice/message.hpp"

// What a shared cache may do, by RFC 9111. No I/O.
namespace sluice::features::cache {

struct Lifetimes {
  Duration ttl{};
  Duration negative_ttl{};
  Duration stale{};
  Duration local_ttl{};
};

// On which a reply may be stored.
struct Terms {
  Duration age{};  // that it had on arrival
  Duration fresh{};
  Duration stale{};
  bool is_shareable = false;  // even where a request is authorised
  std::string vary;           // names in lower case, each with a comma after it
};

// Whether the origin must see this GET or HEAD, whatever is stored.
bool needs_origin(const Request& request);
std::optional<Terms> terms_for(int status, const Headers& fields, const Lifetimes& lifetimes);
// The same text for two requests only if they agree on those fields.
std::string variant_of(const Headers& request, std::string_view vary);

}  // namespace sluice::features::cache
