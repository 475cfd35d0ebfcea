#include "sluice/pipeline/partial_reply.hpp"

#include <algorithm>

#include "pipeline/route.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/http/date.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice {
namespace {

// Passes on the parts of a body that arrives in order, in pieces of text or of files.
class RangeBody final : public BodyFilter {
 public:
  RangeBody(ReplyWriter& writer, std::vector<ReplyPart> parts) : writer_(writer), parts_(std::move(parts)) {}

  Task<bool> write(Piece piece) override { return cut(piece.data, {.size = piece.data.size()}, piece.last); }
  Task<bool> write_file(FileRange range, bool last) override { return cut({}, std::move(range), last); }

 private:
  Task<bool> cut(std::string_view text, FileRange file, bool last) {
    const std::uint64_t start = std::exchange(position_, position_ + file.size);
    for (; sent_parts_ < parts_.size(); ++sent_parts_) {
      auto& [before, range] = parts_[sent_parts_];
      if (range.size > 0 && range.first >= position_) co_return true;
      const bool is_last_part = sent_parts_ + 1 == parts_.size();
      bool is_delivered = true;
      if (!before.empty()) is_delivered = co_await next().write({before, false, is_last_part && range.size == 0});
      before.clear();
      if (is_delivered && range.size > 0) {
        const std::uint64_t skipped = range.first - start;
        const std::uint64_t size = std::min(range.size, position_ - range.first);
        range = {range.first + size, range.size - size};
        const bool ends = is_last_part && range.size == 0;
        const Task<bool> sending = file.file
                                       ? next().write_file({file.loop, file.file, file.offset + skipped, size}, ends)
                                       : next().write({.data = text.substr(skipped, size), .last = ends});
        is_delivered = co_await sending;
      }
      if (!is_delivered || range.size > 0) co_return is_delivered;
    }
    writer_.note_early_end();
    co_return last;
  }

  ReplyWriter& writer_;
  std::vector<ReplyPart> parts_;
  std::size_t sent_parts_ = 0;
  std::uint64_t position_ = 0;
};

class RangeFilter final : public ReplyFilter {
 public:
  BodyFilter* open(Exchange& exchange) const override {
    Response& response = exchange.response;
    if (!std::exchange(response.allows_ranges, false) || !exchange.request.headers.find("Range")) return nullptr;
    if (response.status != 200 || !response.content_length || exchange.is_background || !accepts_ranges(exchange))
      return nullptr;
    const Validators validators{response.headers.find("ETag").value_or(""),
                                parse_http_date(response.headers.find("Last-Modified").value_or("")).value_or(-1)};
    const std::optional<std::vector<ByteRange>> ranges = wanted_ranges(exchange, validators);
    if (!ranges) return nullptr;
    if (ranges->empty()) {
      const std::string_view whole = exchange.arena.keep(fmt::format("bytes */{}", *response.content_length));
      BodyFilter* refusal = exchange.reply.replace(416);
      response.headers.set("Content-Range", whole);
      exchange.reply.note_early_end();
      return refusal;
    }
    // A body passes only once, so ranges that are out of order get all of it.
    const auto goes_back = [](const ByteRange& one, const ByteRange& next) {
      return next.first < one.first + one.size;
    };
    if (std::ranges::adjacent_find(*ranges, goes_back) != ranges->end()) return nullptr;
    std::vector<ReplyPart> parts = begin_partial_reply(exchange, *ranges);
    return exchange.request.is_head() ? nullptr : &exchange.make<RangeBody>(exchange.reply, std::move(parts));
  }
};

}  // namespace

bool accepts_ranges(Exchange& exchange) {
  return !exchange.parent && exchange.routing.route->settings.max_ranges > 0 &&
         !exchange.reply.is_changed_by(FilterStage::transform);
}

std::optional<std::vector<ByteRange>> wanted_ranges(Exchange& exchange, const Validators& validators) {
  const Headers& asked = exchange.request.headers;
  const std::optional<std::string_view> field = asked.find("Range");
  // A range of this body would not be a range of the compressed reply that the client gets.
  if (!field || !range_applies(asked, validators) || exchange.reply.is_changed_by(FilterStage::encode))
    return std::nullopt;
  std::optional<std::vector<ByteRange>> ranges = parse_ranges(*field, exchange.response.content_length.value_or(0));
  // Content-Encoding would describe the whole multipart body, which is not compressed.
  const std::size_t most =
      exchange.response.headers.find("Content-Encoding") ? 1 : exchange.routing.route->settings.max_ranges;
  if (ranges && ranges->size() > most) return std::nullopt;
  return ranges;
}

std::vector<ReplyPart> begin_partial_reply(Exchange& exchange, const std::vector<ByteRange>& ranges) {
  Response& response = exchange.response;
  const auto content_range = [size = response.content_length.value_or(0)](const ByteRange& range) {
    return fmt::format("bytes {}-{}/{}", range.first, range.first + range.size - 1, size);
  };
  response.status = 206;
  response.reason = {};
  for (const char* name : {"Accept-Ranges", "Content-Range", "Content-MD5", "Content-Digest"})
    response.headers.remove(name);
  if (ranges.size() == 1) {
    response.headers.add("Content-Range", exchange.arena.keep(content_range(ranges[0])));
    response.content_length = ranges[0].size;
    return {{"", ranges[0]}};
  }
  const std::string boundary = to_hex(random_bytes(10));
  const std::string_view type = response.headers.find("Content-Type").value_or("application/octet-stream");
  std::vector<ReplyPart> parts;
  parts.reserve(ranges.size() + 1);
  for (const ByteRange& range : ranges)
    parts.push_back(
        {fmt::format("\r\n--{}\r\nContent-Type: {}\r\nContent-Range: {}\r\n\r\n", boundary, type, content_range(range)),
         range});
  parts.push_back({fmt::format("\r\n--{}--\r\n", boundary), {0, 0}});
  response.headers.set("Content-Type", exchange.arena.join({"multipart/byteranges; boundary=", boundary}));
  response.content_length = 0;
  for (const ReplyPart& part : parts) *response.content_length += part.before.size() + part.range.size;
  return parts;
}

std::shared_ptr<const ReplyFilter> make_range_filter() { return std::make_shared<RangeFilter>(); }

}  // namespace sluice
