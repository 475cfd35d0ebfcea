#pragma once

#include "features/cache/policy.hpp"
#include "features/cache/shelf.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::cache {

enum class Status { hit, stale, miss, bypass };
inline constexpr std::array<std::string_view, 4> status_names{"HIT", "STALE", "MISS", "BYPASS"};

// What the cache did for a request.
struct Consulted {
  Status status = Status::bypass;
  std::shared_ptr<const Entry> entry;  // which the reply points into
  // An error page keeps the fields of the reply that led to it.
  std::vector<std::shared_ptr<const Entry>> earlier_entries;
};

// Answers GET and HEAD from the cache, and leaves all else to the content.
RouteBuilder::HandlerPtr make_reader(Policy policy, PerWorker<Shelf> shelf, RouteBuilder::HandlerPtr content);

}  // namespace sluice::features::cache
