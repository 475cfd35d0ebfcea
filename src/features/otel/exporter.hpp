#pragma once

#include <deque>

#include "features/otel/otlp.hpp"
#include "sluice/base/log.hpp"
#include "sluice/pipeline/loader.hpp"
#include "sluice/upstream/fetch.hpp"

namespace sluice::features::otel {

// One worker's sender of spans. It sends one batch at a time, and drops spans rather than hold a request up.
class Exporter {
 public:
  // Reads an `otel_exporter` block, and the directives that describe the resource. Throws ConfigError.
  static PerWorker<Exporter> of(const Directive& block, Loader& loader);

  struct Settings;
  Exporter(Loop& loop, std::shared_ptr<const Settings> settings);
  ~Exporter();

  void add(const Span& span);
  void count_dropped(std::size_t spans);

 private:
  class Queue;

  void send_soon(Duration delay);

  Loop& loop_;
  std::shared_ptr<Queue> queue_;
  Task<> sending_;
  bool is_timer_set_ = false;
  Timer timer_;
};

}  // namespace sluice::features::otel
