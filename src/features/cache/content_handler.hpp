#pragma once

#include "features/cache/settings.hpp"
#include "features/cache/store.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::cache {

enum class Status { hit, stale, miss, bypass };
inline constexpr std::array<std::string_view, 4> status_names{"HIT", "STALE", "MISS", "BYPASS"};

// What the cache did for a request.
struct RequestState {
  Status status = Status::bypass;
  std::shared_ptr<const Entry> entry;  // The response holds views of this entry.
  // An error page keeps the headers of the reply that it replaces, so that reply's entry must stay alive too.
  std::vector<std::shared_ptr<const Entry>> earlier_entries;
};

// Wraps a content handler. GET and HEAD are answered from the cache, and all other requests go to `content`.
RouteBuilder::HandlerPtr make_content_handler(Settings settings, PerWorker<Store> store,
                                              RouteBuilder::HandlerPtr content);

}  // namespace sluice::features::cache
