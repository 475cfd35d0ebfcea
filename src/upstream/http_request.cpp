#include "sluice/upstream/http_request.hpp"

namespace sluice::upstream {
namespace {

std::shared_ptr<SetHeaders> read_set_headers(Directives directives, Loader& loader) {
  auto set = std::make_shared<SetHeaders>();
  set->replaced = {"Host", "Expect"};
  for (const Directive* directive : directives) {
    const std::string& name = (*directive)[0].field_name();
    Template value = loader.compile((*directive)[1]);
    set->replaced.push_back(name);
    if (equals_ignoring_case(name, "Host")) {
      set->host = std::move(value);
    } else if (equals_ignoring_case(name, "Connection")) {
      set->connection = std::move(value);
    } else if (equals_ignoring_case(name, "Upgrade")) {
      set->upgrade = std::move(value);
    } else if (!lists({"Content-Length", "Transfer-Encoding"}, name)) {
      set->headers.push_back({name, std::move(value)});
    }
  }
  return set;
}

}  // namespace

std::shared_ptr<const SetHeaders> SetHeaders::of(RouteBuilder& route, InheritedList<SetHeaders>& directives) {
  static const auto none = read_set_headers({}, route.loader());
  auto set = directives.of(route, [&route](Directives listed) { return read_set_headers(listed, route.loader()); });
  return set ? set : none;
}

void append_request_target(std::string& out, const Request& request) {
  if (!request.rewritten) {
    out += request.target;
    return;
  }
  if (!request.uri.starts_with('/')) out += '/';
  append_path_and_query(out, request.uri, request);
}

void append_path_and_query(std::string& out, std::string_view path, const Request& request) {
  const bool was_decoded = request.rewritten || request.raw_path().find('%') != std::string_view::npos;
  append_percent_encoded(out, path, was_decoded ? unsafe_in::path : unsafe_in::target);
  if (request.args.empty()) return;
  out += '?';
  append_percent_encoded(out, request.args, unsafe_in::target);
}

}  // namespace sluice::upstream
