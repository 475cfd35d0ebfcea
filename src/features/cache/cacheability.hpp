#pragma once

#include <optional>
#include <string>

#include "sluice/http/message.hpp"
#include "sluice/net/loop.hpp"

// The rules of RFC 9111 for a shared cache. Nothing here does I/O.
namespace sluice::features::cache {

struct Lifetimes {
  Duration ttl{};
  Duration negative_ttl{};
  Duration stale{};
  Duration local_ttl{};
};

// Says who may be served a reply. A request requires a level, and may be served any reply of that level or a later
// level.
enum class Sharing {
  anonymous,
  authorised,  // Requests whose only credential is Authorization may share the reply too, as RFC 9111 allows.
  everyone,
};

// Says for how long a reply may be stored, and for whom.
struct Cacheability {
  Duration age{};  // This is the reply's age on arrival.
  Duration fresh{};
  Duration stale{};
  Sharing sharing = Sharing::anonymous;
  std::string vary;  // The header names are in lower case, and each is followed by a comma.
};

// Whether the origin must see this GET or HEAD, whatever is stored.
bool needs_origin(const Request& request);
// Whether Cache-Control says that the reply is for one client alone.
bool is_private(const Headers& fields);

// The result is absent if the reply may not be stored.
std::optional<Cacheability> cacheability_of(int status, const Headers& fields, const Lifetimes& lifetimes);
// Encodes the values of the headers that `vary` names. Two requests get the same text only if those values match.
std::string variant_of(const Headers& request, std::string_view vary);

}  // namespace sluice::features::cache
