#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "features/cache/cacheability.hpp"
#include "sluice/http/message.hpp"

namespace sluice::features::cache {

// A stored reply. Its serialised form is a SHA-1 of all that follows, a line with the status, three flags, the time of
// stale-if-error and the body's length, the headers that clients get, those that are hidden from them, and the body.
// Each group of headers is in HTTP's format, and ends with an empty line.
class Entry {
 public:
  // Serialises a reply. Its `content_length` is the length of the whole body, which may be kept elsewhere. With
  // `makes_etag`, a 200 that has no ETag is given one made from its body.
  static std::shared_ptr<const Entry> of(const Response& reply, StaleTerms stale_terms, bool makes_etag);

  // Parses a serialised entry. The result is null if the checksum does not match.
  static std::shared_ptr<const Entry> read(std::string_view text);

  explicit Entry(std::string text);
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  const std::string& text() const { return text_; }
  // The heap memory that the entry uses, with an allowance for the allocator's overhead.
  std::size_t bytes() const { return sizeof(Entry) + text_.size() + 4 * sizeof(Field) * (origin_fields_.size() + 2); }
  const Response& reply() const { return reply_; }
  const CachedBody& body() const { return body_; }
  const StaleTerms& stale_terms() const { return stale_terms_; }
  // The origin's Date, if it is valid and is not among the reply's headers.
  std::string_view hidden_date() const { return hidden_date_; }

  // The origin's X-Accel-Limit-Rate.
  std::optional<std::uint64_t> rate_limit() const { return rate_limit_; }

  // The If-None-Match and If-Modified-Since headers that revalidate this entry with the origin.
  const Headers& validators() const { return validators_; }

  // The stored reply, updated with the headers of a 304. The result's hidden fields are kept in `hidden`.
  Response revalidated_by(const Response& not_modified, std::vector<Field>& hidden) const;

 private:
  std::string text_;
  Response reply_;
  std::vector<Field> origin_fields_;
  CachedBody body_;
  StaleTerms stale_terms_;
  std::string_view hidden_date_;
  std::optional<std::uint64_t> rate_limit_;
  Headers validators_;
  bool has_generated_etag_ = false;
};

}  // namespace sluice::features::cache
