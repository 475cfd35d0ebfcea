#include "features/shortlink/shared_state.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr Metric clicks_metric{"sluice_shortlink_clicks_total", "total_clicks", "Redirects of people."};
constexpr Metric bots_metric{"sluice_shortlink_bot_clicks_total", "total_bot_clicks", "Visits by bots."};
constexpr Metric lost_metric{"sluice_shortlink_lost_clicks_total", "lost_clicks",
                             "Clicks that could not wait for Redis any longer."};
constexpr Metric created_metric{"sluice_shortlink_created_total", "created_shortcodes", "Links created."};
constexpr Metric active_metric{"sluice_shortlink_active", "active_shortcodes", "Links in Redis that have not expired.",
                               Metric::Kind::gauge};

}  // namespace

SharedState::SharedState(Metrics& metrics, Duration retention)
    : keep_expired(retention),
      clicks(metrics.series(clicks_metric)),
      bot_clicks(metrics.series(bots_metric)),
      lost_clicks(metrics.series(lost_metric)),
      created(metrics.series(created_metric)),
      active_gauge(metrics.series(active_metric)) {}

SharedState::~SharedState() { active_gauge->add(-active); }

void SharedState::adjust_active(std::int64_t change) {
  active += change;
  active_gauge->add(change);
}

}  // namespace sluice::features::shortlink
