#include "features/cache/entry.hpp"

#include <fmt/core.h>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"
#include "sluice/http/codec.hpp"

namespace sluice::features::cache {
namespace {

constexpr std::size_t checksum_size = 20;

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = take_until(rest, '\n');
  return line.substr(0, line.rfind('\r'));
}

}  // namespace

std::shared_ptr<const Entry> Entry::of(const Response& reply) {
  const bool generates_etag = reply.status == 200 && !reply.headers.find("ETag");
  std::string text = fmt::format("{} {:d}{:d}\r\n", reply.status, reply.is_default_page, generates_etag);
  for (const Field& field : reply.headers) {
    if (!equals_ignoring_case(field.name, "Age")) append_field(text, field.name, field.value);
  }
  if (generates_etag) append_field(text, "ETag", '"' + to_hex(sha1(reply.body).substr(0, 12)) + '"');
  text.append("\r\n").append(reply.body);
  std::string whole = sha1(text);
  whole.reserve(checksum_size + text.size());
  return std::make_shared<Entry>(std::move(whole += text));
}

std::shared_ptr<const Entry> Entry::read(std::string_view text) {
  if (text.size() <= checksum_size || !text.starts_with(sha1(text.substr(checksum_size)))) return nullptr;
  return std::make_shared<Entry>(std::string{text});
}

Entry::Entry(std::string text) : text_(std::move(text)) {
  std::string_view rest = std::string_view{text_}.substr(checksum_size);
  std::string_view line = take_line(rest);
  reply_.status = parse_integer<int>(take_until(line, ' ')).value_or(500);
  reply_.is_default_page = line.starts_with('1');
  has_generated_etag_ = line.ends_with('1');
  for (line = take_line(rest); !line.empty(); line = take_line(rest)) {
    const std::string_view name = take_until(line, ':');
    reply_.headers.add(name, trim(line));
  }
  reply_.body = rest;
  body_ = {std::string_view{text_}.substr(0, checksum_size), rest};
  if (const auto etag = reply_.headers.find("ETag"); etag && !has_generated_etag_)
    validators_.add("If-None-Match", *etag);
  if (const auto date = reply_.headers.find("Last-Modified")) validators_.add("If-Modified-Since", *date);
}

Response Entry::revalidated_by(const Headers& fields) const {
  Response renewed = reply_;
  if (has_generated_etag_) renewed.headers.remove("ETag");
  // A 304 cannot change how the stored bytes are to be read.
  Headers updates = fields;
  for (const auto* name : {"Content-Encoding", "Content-Type", "Content-Range", "Content-MD5", "Content-Digest"})
    updates.remove(name);
  renewed.headers.remove_if([&updates](const Field& field) { return updates.find(field.name).has_value(); });
  for (const Field& field : updates) renewed.headers.add(field.name, field.value);
  return renewed;
}

}  // namespace sluice::features::cache
