#include "features/static_files/file_reply.hpp"

#include <fmt/core.h>

#include "sluice/base/text.hpp"
#include "sluice/http/date.hpp"
#include "sluice/pipeline/partial_reply.hpp"

namespace sluice::features::static_files {
namespace {

constexpr Error cut_short{500, "file_changed", "the file could not be read to its end", Fault::gateway};

Task<bool> send_ranges(FileRange file, const std::vector<ByteRange>& ranges, Exchange& exchange) {
  const std::vector<ReplyPart> parts = begin_partial_reply(exchange, ranges);
  for (const ReplyPart& part : parts) {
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

  if (!coding.empty() && status == 200) headers.set("Content-Encoding", coding);
  const bool takes_ranges = is_what_was_asked && accepts_ranges(exchange);
  const std::optional<std::vector<ByteRange>> ranges =
      takes_ranges && status == 200 ? wanted_ranges(exchange, validators) : std::nullopt;
  if (ranges && ranges->empty()) {
    headers.remove("Content-Encoding");
    headers.set("Content-Range", exchange.arena.keep(fmt::format("bytes */{}", size)));
    co_return exchange.fail(416);
  }

  if (is_what_was_asked || exchange.is_captured)
    headers.set("Last-Modified", exchange.arena.keep(http_date(validators.modified)));
  if (settings.sends_etag) headers.set("ETag", validators.etag);
  if (status == 304) co_return Verdict::respond;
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
