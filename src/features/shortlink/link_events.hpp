#pragma once

#include <deque>

#include <nlohmann/json.hpp>

#include "sluice/base/log.hpp"
#include "sluice/base/metrics.hpp"
#include "sluice/pipeline/route_builder.hpp"
#include "sluice/upstream/webhook.hpp"

namespace sluice::features::shortlink {

// One worker's sender for a `shortlink_webhook`. Events wait in memory, and are posted in batches, one at a time.
class LinkEvents {
 public:
  enum class Kind { created, clicked };

  // Throws ConfigError.
  static PerWorker<LinkEvents> of(const Directive& directive, Loader& loader);

  LinkEvents(Loop& loop, const HttpUrl& url, std::string_view secret, std::shared_ptr<Counter> lost);
  ~LinkEvents();

  void add(Kind kind, const nlohmann::json& event);

 private:
  struct Queue;

  Loop& loop_;
  std::shared_ptr<Queue> queue_;
  Task<> sending_;
};

}  // namespace sluice::features::shortlink
