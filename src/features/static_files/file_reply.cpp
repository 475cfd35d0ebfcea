#include "features/static_files/file_reply.hpp"

#include <fmt/core.h>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"
#include "sluice/http/date.hpp"

namespace sluice::features::static_files {
namespace {

constexpr Error cut_short{500, "file_changed", "the file could not be read to its end", Fault::gateway};

// One part of a reply: some text, followed by a range of the file.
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

Task<bool> send_ranges(FileRange file, const std::vector<ByteRange>& ranges, Exchange& exchange) {
  const std::vector<Part> parts = partial_parts(ranges, file.size, exchange);
  std::uint64_t length = 0;
  for (const Part& part : parts) length += part.before.size() + part.range.size;
  exchange.response.content_length = length;
  for (const Part& part : parts) {
    const bool is_last = &part == &parts.back();
    const Piece text{part.before, false, is_last && part.range.size == 0};
    bool is_delivered = true;
    if (!part.before.empty()) is_delivered = co_await exchange.reply.write(text);
    file.offset = part.range.first;
    file.size = part.range.size;
    if (is_delivered && file.size > 0) {
      const Task<bool> sending = exchange.reply.write_file(file, is_last);
      is_delivered = co_await sending;
    }
    if (!is_delivered) co_return false;
  }
  co_return true;
}

}  // namespace

Task<Verdict> send_file(OpenFile& file, std::string_view coding, const ReplySettings& settings, Exchange& exchange) {
  const auto size = static_cast<std::uint64_t>(file.status.st_size);
  const Headers& asked = exchange.request.headers;
  Validators validators{"", file.status.st_mtime};
  if (settings.sends_etag)
    validators.etag = exchange.arena.keep(fmt::format("\"{:x}-{:x}\"", validators.modified, size));

  // An error page is not the requested resource, so conditions and ranges do not apply to it.
  const bool is_what_was_asked =
      (exchange.routing.status_override == 0 || exchange.routing.status_override == 200) && !exchange.parent;
  const int status = is_what_was_asked ? judge_preconditions(asked, validators, settings.modified_since) : 200;
  if (status == 412) co_return exchange.fail(status);
  Headers& headers = exchange.response.headers;
  exchange.respond(status, "", headers.find("Content-Type").value_or(exchange.type_by_extension()));
  if (status == 200) exchange.response.content_length = size;
  if (is_what_was_asked) exchange.routing.status_override = 0;

  std::optional<std::vector<ByteRange>> ranges;
  const bool takes_ranges = is_what_was_asked && !exchange.reply.may_be_transformed();
  const std::optional<std::string_view> range = takes_ranges && status == 200 ? asked.find("Range") : std::nullopt;
  // A range of the file would not be a range of the compressed reply that this client gets.
  if (range && range_applies(asked, validators) &&
      !(coding.empty() && settings.codings && settings.codings->would_compress(exchange)))
    ranges = parse_ranges(*range, size);
  // Content-Encoding would describe the whole multipart body, which is not compressed.
  if (ranges && ranges->size() > 1 && !coding.empty()) ranges.reset();
  if (ranges && ranges->empty()) {
    headers.set("Content-Range", exchange.arena.keep(fmt::format("bytes */{}", size)));
    co_return exchange.fail(416);
  }

  if (is_what_was_asked) headers.set("Last-Modified", exchange.arena.keep(http_date(validators.modified)));
  if (settings.sends_etag) headers.set("ETag", validators.etag);
  if (status == 304) co_return Verdict::respond;
  if (!coding.empty()) headers.set("Content-Encoding", coding);
  if (takes_ranges && !ranges) headers.set("Accept-Ranges", "bytes");
  if (exchange.request.is_head() && !ranges) co_return Verdict::respond;
  FileRange whole{&exchange.worker->loop(), std::make_shared<Descriptor>(std::move(file.descriptor)), 0, size};
  try {
    const Task<bool> sending =
        ranges ? send_ranges(std::move(whole), *ranges, exchange) : exchange.reply.write_file(std::move(whole), true);
    const bool is_delivered = co_await sending;
    co_return is_delivered ? Verdict::respond : Verdict::drop;
  } catch (const FileError& error) {
    exchange.log(Level::error, error.what());
    co_return exchange.fail(cut_short);
  }
}

}  // namespace sluice::features::static_files
