#include "features/static_files/file_reply.hpp"

#include <fmt/core.h>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"
#include "sluice/http/date.hpp"

namespace sluice::features::static_files {
namespace {

constexpr std::uint64_t piece_size = 64 * 1024;
// A fast reader never makes a write wait, so the loop is given back after this many pieces.
constexpr int pieces_per_turn = 16;
constexpr Error cut_short{500, "file_changed", "the file could not be read to its end", Fault::gateway};

// Text, and then some of the file.
struct Part {
  std::string before;
  ByteRange range;
};

std::string content_range(const ByteRange& range, std::uint64_t file_size) {
  return fmt::format("bytes {}-{}/{}", range.first, range.first + range.size - 1, file_size);
}

std::vector<Part> partial_parts(const std::vector<ByteRange>& ranges, std::uint64_t file_size, Exchange& exchange) {
  Headers& headers = exchange.response.headers;
  exchange.response.status = 206;
  if (ranges.size() == 1) {
    headers.set("Content-Range", exchange.arena.keep(content_range(ranges[0], file_size)));
    return {{"", ranges[0]}};
  }
  const std::string boundary = to_hex(random_bytes(10));
  std::vector<Part> parts;
  parts.reserve(ranges.size() + 1);
  for (const ByteRange& range : ranges) {
    parts.push_back({fmt::format("\r\n--{}\r\nContent-Type: {}\r\nContent-Range: {}\r\n\r\n", boundary,
                                 exchange.type_by_extension(), content_range(range, file_size)),
                     range});
  }
  parts.push_back({fmt::format("\r\n--{}--\r\n", boundary), {0, 0}});
  headers.set("Content-Type", exchange.arena.join({"multipart/byteranges; boundary=", boundary}));
  return parts;
}

Task<Verdict> send_parts(const OpenFile& file, const std::vector<Part>& parts, Exchange& exchange) {
  std::string piece;
  int pieces = 0;
  for (const Part& part : parts) {
    piece = part.before;
    ByteRange left = part.range;
    do {
      const std::size_t start = piece.size();
      const std::size_t wanted = std::min(left.size, piece_size);
      piece.resize(start + wanted);
      if (::pread(file.descriptor.get(), piece.data() + start, wanted, static_cast<off_t>(left.first)) !=
          static_cast<ssize_t>(wanted)) {
        exchange.log(Level::error, cut_short.message);
        co_return exchange.fail(cut_short);
      }
      left = {left.first + wanted, left.size - wanted};
      const bool delivered = co_await exchange.stream(piece, left.size == 0 && &part == &parts.back());
      if (!delivered) co_return Verdict::drop;
      piece.clear();
      if (++pieces % pieces_per_turn == 0 && left.size > 0) co_await sleep_for(exchange.worker->loop(), Duration{0});
    } while (left.size > 0);
  }
  co_return Verdict::respond;
}

}  // namespace

Task<Verdict> send_file(OpenFile file, const ReplySettings& settings, Exchange& exchange) {
  const auto size = static_cast<std::uint64_t>(file.status.st_size);
  const Headers& asked = exchange.request.headers;
  Validators validators{"", file.status.st_mtime};
  if (settings.sends_etag)
    validators.etag = exchange.arena.keep(fmt::format("\"{:x}-{:x}\"", validators.modified, size));

  // An error page is no representation of what was asked for.
  const bool is_what_was_asked = (exchange.detours.status == 0 || exchange.detours.status == 200) && !exchange.parent;
  const int status = is_what_was_asked ? judge_preconditions(asked, validators, settings.modified_since) : 200;
  if (status == 412) co_return exchange.fail(status);
  std::optional<std::vector<ByteRange>> ranges;
  if (is_what_was_asked && status == 200 && range_applies(asked, validators))
    ranges = parse_ranges(asked.find("Range").value_or(""), size);
  Headers& headers = exchange.response.headers;
  if (ranges && ranges->empty()) {
    headers.set("Content-Range", exchange.arena.keep(fmt::format("bytes */{}", size)));
    co_return exchange.fail(416);
  }

  exchange.respond(status, "", headers.find("Content-Type").value_or(exchange.type_by_extension()));
  if (is_what_was_asked) {
    exchange.detours.status = 0;
    headers.set("Last-Modified", exchange.arena.keep(http_date(validators.modified)));
  }
  if (settings.sends_etag) headers.set("ETag", validators.etag);
  if (status == 304) co_return Verdict::respond;
  if (is_what_was_asked && !ranges) headers.set("Accept-Ranges", "bytes");
  const std::vector<Part> parts = ranges ? partial_parts(*ranges, size, exchange) : std::vector<Part>{{"", {0, size}}};
  std::uint64_t length = 0;
  for (const Part& part : parts) length += part.before.size() + part.range.size;
  exchange.response.content_length = length;
  if (exchange.request.is_head() || (exchange.parent && !exchange.is_captured)) co_return Verdict::respond;
  const Verdict verdict = co_await send_parts(file, parts, exchange);
  co_return verdict;
}

}  // namespace sluice::features::static_files
