#include "sluice/pipeline/reply_writer.hpp"

#include <algorithm>

#include "pipeline/reply_buffer.hpp"
#include "pipeline/route.hpp"
#include "pipeline/throttle.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice {
namespace {

std::uint64_t size_of(const std::optional<Template>& text, Exchange& exchange) {
  return text ? parse_size(text->render(exchange)).value_or(0) : 0;
}

// Sends another body in place of the handler's.
class Replacement final : public BodyFilter {
 public:
  explicit Replacement(std::string_view body) : body_(body) {}

  Task<bool> write(Piece /*piece*/) override {
    if (std::exchange(is_sent_, true)) co_return false;
    co_return co_await next().write({.data = body_, .last = true});
  }

 private:
  std::string_view body_;
  bool is_sent_ = false;
};

}  // namespace

Task<bool> ReplySink::write_file(FileRange range, bool last) {
  FileReader reader{std::move(range)};
  bool is_delivered = true;
  do {
    const std::string_view data = co_await reader.read();
    is_delivered = co_await write({data, false, last && reader.at_end()});
  } while (is_delivered && !reader.at_end());
  co_return is_delivered;
}

ReplySink& BodyFilter::next() {
  if (writer_->state_.own_filters == this) writer_->state_.head_passed_first_filter = true;
  if (!next_) next_ = &writer_->open_route_filters(next_route_filter_);
  return *next_;
}

ReplySink& ReplyWriter::open_route_filters(std::size_t start) {
  Response& response = exchange_.response;
  if (start == 0 && exchange_.routing.status_override != 0 && !response.is_default_page) {
    response.status = exchange_.routing.status_override;
    response.reason = {};
  }
  state_.head_is_filtered = true;
  const Route::Filters& filters = exchange_.routing.route->filters;
  for (std::size_t i = start; i < filters.size(); ++i) {
    BodyFilter* opened = filters[i]->open(exchange_);
    if (!opened) continue;
    opened->writer_ = this;
    opened->next_route_filter_ = i + 1;
    return *opened;
  }
  const bool may_be_throttled = state_.rate_limit || exchange_.routing.route->settings.limit_rate;
  ReplySink& client = may_be_throttled ? open_throttle() : exchange_.stream();
  if (!state_.buffering) return client;
  state_.buffer = &exchange_.make<ReplyBuffer>(exchange_, client, *state_.buffering);
  return *state_.buffer;
}

ReplySink& ReplyWriter::open_throttle() {
  const std::uint64_t rate = rate_limit();
  if (rate == 0 || exchange_.parent || exchange_.is_background || exchange_.request.is_head())
    return exchange_.stream();
  return exchange_.make<Throttle>(exchange_, rate,
                                  size_of(exchange_.routing.route->settings.limit_rate_after, exchange_));
}

std::uint64_t ReplyWriter::rate_limit() const {
  return state_.rate_limit ? *state_.rate_limit : size_of(exchange_.routing.route->settings.limit_rate, exchange_);
}

bool ReplyWriter::is_changed_by(FilterStage stage) const {
  return std::ranges::any_of(exchange_.routing.route->body_changers, [&](const auto& changer) {
    return changer.first == stage && changer.second->changes_body(exchange_);
  });
}

void ReplyWriter::add_filter(FilterStage stage, BodyFilter& filter) {
  BodyFilter* before = nullptr;
  BodyFilter* after = state_.own_filters;
  while (after && after->stage_ < stage) before = std::exchange(after, static_cast<BodyFilter*>(after->next_));
  filter.writer_ = this;
  filter.stage_ = stage;
  filter.next_ = after;
  if (before) {
    before->next_ = &filter;
  } else {
    state_.first = state_.own_filters = &filter;
    state_.head_passed_first_filter = false;
  }
}

void ReplyWriter::remove_first_filter() {
  state_.head_sent = std::exchange(state_.head_passed_first_filter, false);
  state_.first = state_.own_filters->next_;
  state_.own_filters = state_.head_sent ? nullptr : static_cast<BodyFilter*>(state_.first);
  if (!state_.head_sent) state_.buffering = nullptr;
}

BodyFilter* ReplyWriter::replace(int status) {
  state_.head_sent = false;
  exchange_.response.headers.clear();
  status < 400 ? exchange_.respond(status, "") : exchange_.fail(status);
  exchange_.negotiate_default_page();
  state_.head_sent = true;
  return &exchange_.make<Replacement>(exchange_.response.body);
}

}  // namespace sluice
