#include <map>

#include "sluice/upstream/cgi.hpp"

namespace sluice::upstream {
namespace {

std::string param_name_of(std::string_view field_name) {
  std::string name = "HTTP_";
  for (const char c : field_name) name += c == '-' ? '_' : c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return name;
}

// An absolute target overrides the Host field, and the application must see the host that chose the server.
std::string_view trusted_host(std::string_view field, const Request& request) {
  const std::string_view rest = field.substr(std::min(request.host.size(), field.size()));
  const bool is_same = starts_with_ignoring_case(field, request.host) &&
                       (rest.empty() || rest == "." || rest.starts_with(':') || rest.starts_with(".:"));
  return is_same ? field : request.host;
}

}  // namespace

std::shared_ptr<const CgiParams> CgiParams::of(RouteBuilder& route, InheritedList<CgiParams>& directives) {
  static const auto none = std::make_shared<const CgiParams>();
  auto params = directives.of(route, [&route](Directives listed) {
    auto made = std::make_shared<CgiParams>();
    for (const Directive* directive : listed) {
      if (directive->args.size() > 2) (*directive)[2].one_of({"if_not_empty"});
      made->params_.push_back(
          {(*directive)[0].text(), route.loader().compile((*directive)[1]), directive->args.size() > 2});
    }
    return made;
  });
  return params ? params : none;
}

void CgiParams::for_each(Exchange& exchange, const RequestFraming& framing, bool with_clients_fields,
                         const std::function<void(std::string_view, std::string_view)>& visit) const {
  const std::string length = framing.content_length ? std::to_string(*framing.content_length) : "";
  for (const Param& param : params_) {
    std::string_view value = param.value.render(exchange);
    // An application would wait for ever for a body that was dropped, as a subrequest's is.
    if (param.name == "CONTENT_LENGTH" && !value.empty()) value = length;
    if (!value.empty() || !param.only_if_not_empty) visit(param.name, value);
  }
  if (!with_clients_fields) return;

  const Request& request = exchange.request;
  const HopByHop hop_by_hop{request.headers};
  std::map<std::string, std::string> fields;
  for (const Field& field : request.headers) {
    // HTTP_PROXY would be taken for the environment variable that redirects the application's own requests.
    if (hop_by_hop.contains(field.name) || equals_ignoring_case(field.name, "Proxy")) continue;
    const auto [place, is_new] = fields.try_emplace(param_name_of(field.name));
    if (!is_new) place->second += place->first == "HTTP_COOKIE" ? "; " : ", ";
    place->second += place->first == "HTTP_HOST" ? trusted_host(field.value, request) : field.value;
  }
  if (!length.empty()) fields["HTTP_CONTENT_LENGTH"] = length;
  for (const Param& param : params_) {
    if (starts_with_ignoring_case(param.name, "HTTP_")) fields.erase(param_name_of(param.name.substr(5)));
  }
  for (const auto& [name, value] : fields) visit(name, value);
}

}  // namespace sluice::upstream
