#include "features/cache/entry.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/http/codec.hpp"
#include "sluice/http/date.hpp"

namespace sluice::features::cache {
namespace {

constexpr std::size_t checksum_size = 20;

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = take_until(rest, '\n');
  return line.substr(0, line.rfind('\r'));
}

void take_fields(std::string_view& rest, std::vector<Field>& fields) {
  for (std::string_view line = take_line(rest); !line.empty(); line = take_line(rest)) {
    const std::string_view name = take_until(line, ':');
    fields.push_back({name, trim(line)});
  }
}

template <class Fields>
std::optional<std::string_view> find_in(const Fields& fields, std::string_view name) {
  const auto found =
      std::ranges::find_if(fields, [name](const Field& field) { return equals_ignoring_case(field.name, name); });
  return found == fields.end() ? std::nullopt : std::optional{found->value};
}

// A cookie is for the client that caused it, and Age is counted afresh for each reply.
template <class Fields>
void append_lasting_fields(std::string& text, const Fields& fields) {
  for (const Field& field : fields) {
    if (!equals_ignoring_case(field.name, "Age") && !equals_ignoring_case(field.name, "Set-Cookie"))
      append_field(text, field.name, field.value);
  }
}

// A 304 cannot change how the stored bytes are to be read.
bool describes_bytes(std::string_view name) {
  constexpr std::string_view names[] = {"Content-Encoding", "Content-Type", "Content-Range", "Content-MD5",
                                        "Content-Digest"};
  return std::ranges::any_of(names, [name](std::string_view one) { return equals_ignoring_case(one, name); });
}

// Date belongs to one answer of the origin, so the stored one goes even if the 304 has none.
template <class Fields>
std::vector<Field> updated(const Fields& stored, const Fields& updates) {
  std::vector<Field> fields;
  for (const Field& field : stored) {
    const bool is_replaced = equals_ignoring_case(field.name, "Date") || find_in(updates, field.name);
    if (!is_replaced || describes_bytes(field.name)) fields.push_back(field);
  }
  for (const Field& field : updates) {
    if (!describes_bytes(field.name)) fields.push_back(field);
  }
  return fields;
}

}  // namespace

std::shared_ptr<const Entry> Entry::of(const Response& reply, StaleTerms stale_terms, bool makes_etag) {
  const bool generates_etag = makes_etag && reply.status == 200 && !reply.headers.find("ETag");
  std::string text = fmt::format("{} {:d}{:d}{:d} {} {}\r\n", reply.status, reply.is_default_page,
                                 stale_terms.is_forbidden, generates_etag, stale_terms.if_error.count(),
                                 reply.content_length ? std::to_string(*reply.content_length) : "-");
  append_lasting_fields(text, reply.headers);
  if (generates_etag) append_field(text, "ETag", '"' + to_hex(sha1(reply.body).substr(0, 12)) + '"');
  append_lasting_fields(text.append("\r\n"), reply.hidden_fields);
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
  const std::string_view flags = take_until(line, ' ');
  reply_.is_default_page = flags.starts_with('1');
  has_generated_etag_ = flags.ends_with('1');
  stale_terms_ = {Duration{parse_integer(take_until(line, ' ')).value_or(0)}, flags.size() > 1 && flags[1] == '1'};
  reply_.content_length = parse_integer<std::uint64_t>(line);

  take_fields(rest, origin_fields_);
  for (const Field& field : origin_fields_) reply_.headers.add(field.name, field.value);
  take_fields(rest, origin_fields_);
  reply_.hidden_fields = std::span{origin_fields_}.subspan(reply_.headers.size());
  reply_.body = rest;
  body_ = {std::string_view{text_}.substr(0, checksum_size), rest, origin_fields_};
  if (const auto date = find_in(reply_.hidden_fields, "Date"); date && parse_http_date(*date)) hidden_date_ = *date;
  if (const auto rate = find_in(reply_.hidden_fields, "X-Accel-Limit-Rate"))
    rate_limit_ = parse_size(*rate).value_or(0);

  // The origin judges conditions against the resource itself, so a 304 would not confirm a stored error or redirect.
  if (reply_.status != 200) return;
  if (const auto etag = find_in(origin_fields_, "ETag"); etag && !has_generated_etag_)
    validators_.add("If-None-Match", *etag);
  if (const auto date = find_in(origin_fields_, "Last-Modified")) validators_.add("If-Modified-Since", *date);
}

Response Entry::revalidated_by(const Response& not_modified, std::vector<Field>& hidden) const {
  Response renewed = reply_;
  if (has_generated_etag_) renewed.headers.remove("ETag");
  const std::vector<Field> shown = updated(renewed.headers, not_modified.headers);
  renewed.headers.clear();
  for (const Field& field : shown) renewed.headers.add(field.name, field.value);
  renewed.hidden_fields = hidden = updated(reply_.hidden_fields, not_modified.hidden_fields);
  return renewed;
}

}  // namespace sluice::features::cache
