#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sluice/http/conditions.hpp"
#include "sluice/pipeline/reply_filter.hpp"

namespace sluice {

// One part of a 206: some text, followed by a range of the whole body.
struct ReplyPart {
  std::string before;
  ByteRange range;
};

// Whether `max_ranges` and the route's filters let this reply be sent in ranges.
bool accepts_ranges(Exchange& exchange);

// The ranges that the request asks of the 200 in Exchange::response. The result is absent if the whole body is to be
// sent, and empty if no range can be satisfied.
std::optional<std::vector<ByteRange>> wanted_ranges(Exchange& exchange, const Validators& validators);

// Turns the head in Exchange::response into that of a 206, and returns the parts of its body.
std::vector<ReplyPart> begin_partial_reply(Exchange& exchange, const std::vector<ByteRange>& ranges);

// A filter for FilterStage::range. It cuts the wanted ranges out of any reply that has Response::allows_ranges.
std::shared_ptr<const ReplyFilter> make_range_filter();

}  // namespace sluice
