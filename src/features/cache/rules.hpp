#pragma once

#include <optional>
#include <string>

#include "sluice/http/message.hpp"
#include "sluice/net/loop.hpp"

// What a shared cache may do, by RFC 9111. No I/O.
namespace sluice::features::cache {

struct Lifetimes {
  Duration ttl{};
  Duration negative_ttl{};
  Duration stale{};
  Duration local_ttl{};
};

// Who may be given a reply, and likewise what a request needs of one. Each includes those before it.
enum class Sharing {
  guests,
  authorised,  // requests whose only sign of a person is Authorization, for which RFC 9111 has rules of its own
  everyone,
};

// On which a reply may be stored.
struct Terms {
  Duration age{};  // that it had on arrival
  Duration fresh{};
  Duration stale{};
  Sharing sharing = Sharing::guests;
  std::string vary;  // names in lower case, each with a comma after it
};

// Whether the origin must see this GET or HEAD, whatever is stored.
bool needs_origin(const Request& request);
// Whether the fields say that the reply is for one client alone.
bool is_private(const Headers& fields);

std::optional<Terms> terms_for(int status, const Headers& fields, const Lifetimes& lifetimes);
// The same text for two requests only if they agree on those fields.
std::string variant_of(const Headers& request, std::string_view vary);

}  // namespace sluice::features::cache
