#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/base/arena.hpp"
#include "sluice/base/text.hpp"

namespace sluice {

struct Field {
  std::string_view name;
  std::string_view value;
};

// Header fields in their original order, with repeats kept separate. The fields are views, so keep their text in the
// request's Arena.
class Headers {
 public:
  std::optional<std::string_view> find(std::string_view name) const;
  void add(std::string_view name, std::string_view value) { fields_.push_back({name, value}); }
  void set(std::string_view name, std::string_view value);
  void remove(std::string_view name);
  template <class Predicate>
  void remove_if(Predicate unwanted) {
    std::erase_if(fields_, unwanted);
  }
  void clear() { fields_.clear(); }

  std::size_t size() const { return fields_.size(); }
  auto begin() const { return fields_.begin(); }
  auto end() const { return fields_.end(); }

 private:
  std::vector<Field> fields_;
};

// Visits each item of a comma-separated list, in every field of this name.
template <class Visit>
void for_each_item(const Headers& fields, std::string_view name, Visit visit) {
  for (const Field& field : fields) {
    if (!equals_ignoring_case(field.name, name)) continue;
    for (std::string_view rest = field.value; !rest.empty();) visit(trim(take_until(rest, ',')));
  }
}

// Adds a name to Vary, unless Vary already covers the name.
void add_vary(Headers& fields, std::string_view name);

// Visits the name and value of each cookie. A cookie with no "=" has an empty name, as in browsers.
template <class Visit>
void for_each_cookie(const Headers& fields, Visit visit) {
  for (const Field& field : fields) {
    if (!equals_ignoring_case(field.name, "Cookie")) continue;
    for (std::string_view rest = field.value; !rest.empty();) {
      std::string_view pair = trim(take_until(rest, ';'));
      if (pair.empty()) continue;
      const std::string_view name = pair.find('=') == std::string_view::npos ? "" : trim(take_until(pair, '='));
      visit(name, trim(pair));
    }
  }
}

struct Request {
  bool has_body() const { return !body_dropped && (chunked || content_length.value_or(0) > 0); }
  bool is_head() const { return method == "HEAD"; }
  bool is_get_or_head() const { return method == "GET" || is_head(); }
  // The target's path as the client sent it.
  std::string_view raw_path() const { return target.substr(0, target.find('?')); }

  // Clears the request for reuse, and keeps its storage.
  void reset() {
    headers.clear();
    line = method = target = host = port = uri = args = {};
    version = 11;
    content_length.reset();
    chunked = expects_continue = keep_alive = body_dropped = rewritten = rewritten_in_place = false;
  }

  std::string_view line;
  std::string_view method;
  std::string_view target;  // This is the path and query as the client sent them.
  std::string_view host;    // The host is in lower case, without the port.
  std::string_view uri;     // This is the decoded and normalised path, which rewriting changes.
  std::string_view args;
  int version = 11;
  Headers headers;
  std::optional<std::uint64_t> content_length;
  bool chunked = false;
  bool expects_continue = false;
  bool keep_alive = false;
  bool body_dropped = false;        // The body was dropped on the way to an error page.
  bool rewritten = false;           // `uri` or `args` no longer corresponds to `target`.
  bool rewritten_in_place = false;  // `uri` was rewritten and may no longer match its location.
  std::string_view port;            // This is the port that came with the host, if any.
};

// A body that the cache holds. A filter that is given exactly this text can find its earlier work by the digest.
struct CachedBody {
  std::string_view digest;
  std::string_view text;
  std::span<const Field> origin_fields;  // The origin sent these with the body, hidden or not.
};

// The gateway frames every reply itself, so `headers` never holds Content-Length, Transfer-Encoding or Connection
// when it is written.
struct Response {
  // Clears the response for reuse, and keeps its storage.
  void reset() {
    headers.clear();
    trailers.clear();
    status = 0;
    reason = body = {};
    cached_body = nullptr;
    hidden_fields = {};
    content_length.reset();
    expects_trailers = may_be_cut_short = is_default_page = allows_ranges = omits_server = false;
  }

  int status = 0;
  std::string_view reason;  // An empty reason stands for the standard phrase.
  Headers headers;
  std::string_view body;
  std::optional<std::uint64_t> content_length;  // The length is absent if it is not known in advance.
  Headers trailers;                             // Trailers are sent after the last piece of a chunked body.
  std::span<const Field> hidden_fields;         // An upstream sent these too, but the client does not get them.
  const CachedBody* cached_body = nullptr;      // The cache sets this when it answers.
  bool expects_trailers = false;                // The body is sent in chunks even if its length is known.
  // The body ends as if it were whole, but its TLS connection closed without close_notify or its script failed.
  bool may_be_cut_short = false;
  // The reply is an error or redirect with no text of its own, so `error_page` applies.
  bool is_default_page = false;
  bool allows_ranges = false;  // The gateway may cut the ranges that the client asks for out of this reply.
  bool omits_server = false;   // The gateway adds no Server field.
};

std::string_view reason_phrase(int status);
constexpr bool status_allows_body(int status) { return status >= 200 && status != 204 && status != 304; }
constexpr bool is_redirect(int status) { return (status >= 301 && status <= 303) || status == 307 || status == 308; }
bool is_field_name(std::string_view name);

// The first value given for a name in a query or form, still encoded.
std::optional<std::string_view> find_argument(std::string_view query, std::string_view name);
// The token that follows "Bearer" in Authorization, or empty text if there is none.
std::string_view bearer_token(const Headers& headers);

struct BasicCredentials {
  std::string_view name;
  std::string_view password;
};
// The decoded credentials that follow "Basic" in Authorization.
std::optional<BasicCredentials> basic_credentials(const Headers& headers, Arena& arena);
// The media type in Content-Type, without its parameters.
std::string_view media_type(const Headers& headers);
// Whether the request's Accept ranks HTML above JSON.
bool prefers_html(const Headers& request);

}  // namespace sluice
