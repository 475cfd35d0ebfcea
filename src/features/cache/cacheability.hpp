#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sluice/base/clock.hpp"
#include "sluice/http/message.hpp"

namespace sluice::features::cache {

// The rules of RFC 9111 and RFC 9213 for a shared cache. Nothing here does I/O.

struct Lifetimes {
  static constexpr int any_status = 0;

  std::vector<std::pair<int, Duration>> by_status;  // The first rule that matches applies.
  // The origin's own lifetime replaces the rule's, whatever the status. Otherwise it can only shorten it.
  bool origin_decides = false;
  Duration stale{};
};

// Says who may be served a reply. A request requires a level, and may be served any reply of that level or a later
// level.
enum class Sharing {
  anonymous,
  authorised,  // Requests whose only credential is Authorization may share the reply too, as RFC 9111 allows.
  everyone,
};

// Says what the origin allows once its reply has expired.
struct StaleTerms {
  Duration if_error{};        // For this long the reply may stand in for an error.
  bool is_forbidden = false;  // The configuration cannot allow more than the origin has.
};

// Says for how long a reply may be stored, and for whom.
struct Cacheability {
  Duration age{};  // This is the reply's age on arrival.
  Duration fresh{};
  Duration stale{};  // For this much longer, the reply may be served while it is refreshed.
  Sharing sharing = Sharing::anonymous;
  std::string vary;  // The header names are in lower case, and each is followed by a comma.
  StaleTerms stale_terms;
};

inline constexpr std::size_t longest_vary = 1024;

// Whether the origin must see this request, whatever is stored.
bool needs_origin(const Headers& request, bool obeys_no_store);

// Whether Cache-Control says that the reply is for one client alone.
bool is_private(const Headers& fields);

// The result is absent if the reply may not be stored.
std::optional<Cacheability> cacheability_of(int status, const Headers& fields, const Lifetimes& lifetimes,
                                            std::time_t now);

// Encodes the values of the headers that `vary` names. Two requests get the same text only if those values match.
std::string variant_of(const Headers& request, std::string_view vary);

}  // namespace sluice::features::cache
