#include "support/nginx.hpp"

#include "support/text.hpp"

namespace sluice::test {
namespace {

// With no master there is one process: it keeps the test's user, and leaves no worker behind when it is killed.
// The built-in paths are ones that only root can write.
constexpr const char* frame = R"(
@MODULES@
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
  access_log off;
  client_body_temp_path body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi;
  scgi_temp_path scgi;
  @HTTP@
})";

constexpr const char* lua_modules = R"(
load_module /usr/lib/nginx/modules/ndk_http_module.so;
load_module /usr/lib/nginx/modules/ngx_http_lua_module.so;)";

}  // namespace

Nginx::Nginx(std::string_view http) {
  const std::string text =
      replace_all(frame, "@MODULES@", http.find("_by_lua") == std::string_view::npos ? "" : lua_modules);
  prefix_.write("nginx.conf", fill_in(replace_all(text, "@HTTP@", http), prefix_.path()));
  // An ordinary user's PATH lacks /usr/sbin.
  const std::string binary = file_exists("/usr/sbin/nginx") ? "/usr/sbin/nginx" : "nginx";
  process_.emplace(std::vector<std::string>{binary, "-p", prefix_.path(), "-c", "nginx.conf", "-e", "stderr"});
  if (!eventually([this] { return !process_->running() || is_listening(port()); }) || !process_->running()) {
    throw std::runtime_error{"nginx did not start:\n" + error_log()};
  }
}

}  // namespace sluice::test
