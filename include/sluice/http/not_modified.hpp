#pragma once

#include "sluice/http/date.hpp"
#include "sluice/http/entity_tag.hpp"
#include "sluice/http/message.hpp"

namespace sluice {

// How If-Modified-Since is compared with the modification time, as in nginx's `if_modified_since`.
enum class ModifiedSince { off, exact, before };

// Whether a GET can be answered with 304. `modified` returns an optional time, and is called only when it is needed.
template <class Modified>
bool is_not_modified(const Headers& request, std::string_view etag, ModifiedSince rule, const Modified& modified) {
  if (const auto tags = request.find("If-None-Match")) return lists_entity_tag(*tags, etag, true);
  const auto date = request.find("If-Modified-Since");
  const std::optional<std::time_t> since = date && rule != ModifiedSince::off ? parse_http_date(*date) : std::nullopt;
  const std::optional<std::time_t> change = since ? modified() : std::nullopt;
  return change && (since == change || (rule == ModifiedSince::before && since > change));
}

inline bool is_not_modified(const Headers& request, const Headers& reply, ModifiedSince rule) {
  return is_not_modified(request, reply.find("ETag").value_or(""), rule,
                         [&reply] { return parse_http_date(reply.find("Last-Modified").value_or("")); });
}

}  // namespace sluice
