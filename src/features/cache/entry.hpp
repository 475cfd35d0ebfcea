#pragma once

#include <memory>
#include <string>

#include "sluice/http/message.hpp"

namespace sluice::features::cache {

// A stored reply. As text it is a SHA-1 of the rest, the status, two flags, fields as HTTP has them, an
// empty line and the body.
class Entry {
 public:
  static constexpr std::size_t largest_body = 1024 * 1024;

  // A 200 with no ETag is given one.
  static std::shared_ptr<const Entry> of(const Response& reply);
  // Null if the text is damaged.
  static std::shared_ptr<const Entry> read(std::string_view text);

  explicit Entry(std::string text);
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  const std::string& text() const { return text_; }
  // That it holds on the heap, with an allowance for the allocator's own.
  std::size_t bytes() const { return sizeof(Entry) + text_.size() + 2 * sizeof(Field) * (reply_.headers.size() + 4); }
  const Response& reply() const { return reply_; }
  const CachedBody& body() const { return body_; }
  // With which to ask the origin whether it has changed.
  const Headers& conditions() const { return conditions_; }
  // As it stands after a 304 with these fields.
  Response renewed_by(const Headers& fields) const;

 private:
  std::string text_;
  Response reply_;
  CachedBody body_;
  Headers conditions_;
  bool has_made_etag_ = false;
};

}  // namespace sluice::features::cache
