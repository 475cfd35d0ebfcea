#include "config/builtin_includes.hpp"

#include <filesystem>

#include <fmt/core.h>

#include "config/media_types.hpp"

namespace sluice {
namespace {

using Params = std::initializer_list<std::pair<std::string_view, std::string_view>>;

const Params shared_params{
    {"QUERY_STRING", "$query_string"},       {"REQUEST_METHOD", "$request_method"}, {"CONTENT_TYPE", "$content_type"},
    {"CONTENT_LENGTH", "$content_length"},   {"REQUEST_URI", "$request_uri"},       {"DOCUMENT_ROOT", "$document_root"},
    {"SERVER_PROTOCOL", "$server_protocol"}, {"REQUEST_SCHEME", "$scheme"},         {"HTTPS", "$https if_not_empty"},
    {"REMOTE_ADDR", "$remote_addr"},         {"REMOTE_PORT", "$remote_port"},       {"SERVER_PORT", "$server_port"},
    {"SERVER_NAME", "$server_name"}};
// Applications such as WordPress look for "nginx" in SERVER_SOFTWARE, and PHP may insist on REDIRECT_STATUS.
const Params fastcgi_params{{"SCRIPT_NAME", "$fastcgi_script_name"}, {"DOCUMENT_URI", "$document_uri"},
                            {"GATEWAY_INTERFACE", "CGI/1.1"},        {"SERVER_SOFTWARE", "nginx/$nginx_version"},
                            {"SERVER_ADDR", "$server_addr"},         {"REDIRECT_STATUS", "200"}};

std::string directives(std::string_view name, std::initializer_list<Params> lists) {
  std::string text;
  for (const Params& list : lists) {
    for (const auto& [param, value] : list) text += fmt::format("{} {} {};\n", name, param, value);
  }
  return text;
}

}  // namespace

std::optional<std::string> builtin_include(const Argument& path) {
  const std::string name = std::filesystem::path{path.text()}.filename();
  if (name == "mime.types") return system_media_types(path);
  if (name == "fastcgi_params") return directives("fastcgi_param", {shared_params, fastcgi_params});
  if (name == "fastcgi.conf") {
    return directives("fastcgi_param",
                      {{{"SCRIPT_FILENAME", "$document_root$fastcgi_script_name"}}, shared_params, fastcgi_params});
  }
  if (name == "uwsgi_params") return directives("uwsgi_param", {shared_params, {{"PATH_INFO", "$document_uri"}}});
  return std::nullopt;
}

}  // namespace sluice
