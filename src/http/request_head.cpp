#include "http/request_head.hpp"

#include <algorithm>
#include <utility>

#include "sluice/base/address.hpp"
#include "sluice/base/text.hpp"
#include "sluice/http/url.hpp"

namespace sluice {
namespace {

// The host of "host[:port]", in lower case and without a final dot. It also gives the port.
std::optional<std::string_view> host_of(std::string_view authority, std::string_view& port, Arena& arena) {
  static constexpr ByteSet plain = ByteSet{}.with_range('a', 'z').with_range('0', '9').with("-._~%!$&'()*+,;=");
  bool may_have_capitals = authority.starts_with('[');
  std::string_view host;
  if (authority.starts_with('[')) {
    host = authority.substr(0, authority.find(']') + 1);
    if (host.empty() || !IpAddress::parse(host.substr(1, host.size() - 2))) return std::nullopt;
  } else {
    host = authority.substr(0, authority.find(':'));
    char previous = 0;
    for (const char c : host) {
      if (c == '.' && previous == '.') return std::nullopt;
      previous = c;
      if (plain.contains(c)) continue;
      if (!is_letter(c)) return std::nullopt;
      may_have_capitals = true;
    }
  }
  port = authority.substr(host.size());
  if (!port.empty() && port[0] != ':') return std::nullopt;
  if (!port.empty()) port.remove_prefix(1);
  if (!port.empty() && !parse_integer<std::uint16_t>(port)) return std::nullopt;
  if (host.ends_with('.')) host.remove_suffix(1);
  if (host.empty()) return std::nullopt;
  return may_have_capitals ? arena.keep(lower_case(host)) : host;
}

// A second one of these is refused, because a backend might trust the one that the gateway did not read.
constexpr std::string_view single_fields[] = {"Authorization",     "Content-Range", "Expect",
                                              "If-Modified-Since", "If-Range",      "If-Unmodified-Since"};

std::optional<Error> read_host_and_expect(Request& request, Arena& arena) {
  std::array<bool, std::size(single_fields)> is_seen{};
  for (const Field& field : request.headers) {
    for (std::size_t i = 0; i < is_seen.size(); ++i) {
      if (equals_ignoring_case(field.name, single_fields[i]) && std::exchange(is_seen[i], true))
        return errors::bad_request.saying(arena.join({"the ", single_fields[i], " header is repeated"}));
    }
    if (equals_ignoring_case(field.name, "Host")) {
      if (!request.host.empty()) return errors::bad_request.saying("the Host header is repeated");
      request.host = host_of(field.value, request.port, arena).value_or("");
      if (request.host.empty()) return errors::bad_request.saying("the Host header is invalid");
    } else if (request.version >= 11 && equals_ignoring_case(field.name, "Expect")) {
      if (!equals_ignoring_case(field.value, "100-continue")) {
        return Error{417, "expectation_failed", "only Expect: 100-continue is supported"};
      }
      request.expects_continue = true;
    }
  }
  if (request.host.empty() && request.version >= 11) return errors::bad_request.saying("the Host header is missing");
  return std::nullopt;
}

// Turns "http://host/path" into a host and a path.
bool reduce_absolute_target(Request& request, Arena& arena) {
  const std::optional<UrlParts> url = UrlParts::of(request.target);
  const std::optional<std::string_view> host = url ? host_of(url->authority, request.port, arena) : std::nullopt;
  if (!host) return false;
  request.host = *host;
  request.target = url->rest.starts_with('/') ? url->rest : arena.join({"/", url->rest});
  return true;
}

bool is_normal(std::string_view path) {
  char previous = 0;
  for (const char c : path) {
    if (c == '%' || (previous == '/' && (c == '/' || c == '.'))) return false;
    previous = c;
  }
  return true;
}

}  // namespace

std::optional<std::string_view> normalise_path(std::string_view path, bool merge_slashes, Arena& arena) {
  if (is_normal(path)) return path;
  std::string normal;
  // Returns false if the segment just ended is a ".." with nothing left to remove.
  const auto resolve_dots = [&normal] {
    if (normal.ends_with("/.")) {
      normal.pop_back();
    } else if (normal.ends_with("/..")) {
      if (normal.size() == 3) return false;
      normal.resize(normal.rfind('/', normal.size() - 4) + 1);
    }
    return true;
  };
  while (!path.empty()) {
    const std::optional<char> byte = path[0] == '%' ? percent_escape_at(path) : path[0];
    if (!byte || *byte == '\0') return std::nullopt;
    path.remove_prefix(path[0] == '%' ? 3 : 1);
    const std::size_t size_before = normal.size();
    if (*byte == '/' && !resolve_dots()) return std::nullopt;
    const bool has_its_slash = *byte == '/' && normal.ends_with('/') && (merge_slashes || normal.size() < size_before);
    if (!has_its_slash) normal += *byte;
  }
  if (!resolve_dots()) return std::nullopt;
  return arena.keep(normal);
}

std::optional<Error> interpret_request_head(Request& request, Arena& arena) {
  if (std::optional<Error> error = read_host_and_expect(request, arena)) return error;
  if (request.method == "CONNECT" && HostPort::parse(request.target, 0)) return errors::method_not_allowed;
  if (!request.target.starts_with('/') && !reduce_absolute_target(request, arena)) {
    return errors::bad_request.saying("the request target is neither a path nor an http URL");
  }
  if (request.method == "CONNECT" || request.method == "TRACE") return errors::method_not_allowed;
  std::string_view rest = request.target.substr(0, request.target.find('#'));
  request.uri = take_until(rest, '?');
  request.args = rest;
  return std::nullopt;
}

}  // namespace sluice
