#pragma once

#include "features/cache/shelf.hpp"
#include "sluice/route_builder.hpp"

namespace sluice::features::cache {

enum class Status { hit, stale, miss, bypass };
inline constexpr std::array<std::string_view, 4> status_names{"HIT", "STALE", "MISS", "BYPASS"};

// What the cache did for a request.
struct Consulted {
  Status status = Status::bypass;
  std::shared_ptr<const Entry> entry;  // which the reply points into
};

// One `cache` directive.
struct Policy {
  Template key;
  Lifetimes lifetimes;
  bool trusts_key = false;  // to keep authorised requests' replies from those who may not see them
};

// Answers GET and HEAD from the cache, and leaves all else to the content.
RouteBuilder::HandlerPtr make_reader(Policy policy, PerWorker<Shelf> shelf, RouteBuilder::HandlerPtr content);

}  // namespace sluice::features::cache
