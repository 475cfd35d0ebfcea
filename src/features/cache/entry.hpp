#pragma once

#include <memory>
#include <string>

#include "sluice/http/message.hpp"

namespace sluice::features::cache {

// A stored reply. Its serialised form is a SHA-1 of all that follows, a line with the status and two flags, the headers
// in HTTP's format, an empty line and the body.
class Entry {
 public:
  static constexpr std::size_t largest_body = 1024 * 1024;

  // Serialises a reply. A 200 that has no ETag is given an ETag made from its body.
  static std::shared_ptr<const Entry> of(const Response& reply);
  // Parses a serialised entry. The result is null if the checksum does not match.
  static std::shared_ptr<const Entry> read(std::string_view text);

  explicit Entry(std::string text);
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  const std::string& text() const { return text_; }
  // The heap memory that the entry uses, with an allowance for the allocator's overhead.
  std::size_t bytes() const { return sizeof(Entry) + text_.size() + 2 * sizeof(Field) * (reply_.headers.size() + 4); }
  const Response& reply() const { return reply_; }
  const CachedBody& body() const { return body_; }
  // The If-None-Match and If-Modified-Since headers that revalidate this entry with the origin.
  const Headers& validators() const { return validators_; }
  // The stored reply, updated with the headers of a 304.
  Response revalidated_by(const Headers& fields) const;

 private:
  std::string text_;
  Response reply_;
  CachedBody body_;
  Headers validators_;
  bool has_generated_etag_ = false;
};

}  // namespace sluice::features::cache
