#include "config/unsupported_directives.hpp"

#include <algorithm>

#include "sluice/base/text.hpp"

namespace sluice {
namespace {

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) words.push_back(take_until(text, ' '));
  return words;
}

}  // namespace

const std::vector<std::string_view>& unsupported_directives() {
  static const std::vector<std::string_view> names = words_of(
      "add_after_body add_before_body addition_types ancient_browser ancient_browser_value api charset_map "
      "create_full_put_path debug_points fastcgi_cache_purge fastcgi_store fastcgi_store_access flv gunzip "
      "gunzip_buffers hls http3 least_time mail match min_delete_depth modern_browser modern_browser_value mp4 ntlm "
      "perl post_action proxy_cache_purge proxy_ssl_key_log proxy_store proxy_store_access queue random_index "
      "scgi_pass slice ssi ssl ssl_engine ssl_key_log ssl_ocsp ssl_ocsp_cache ssl_ocsp_responder state status_zone "
      "sticky stream subs_filter subs_filter_types userid uwsgi_cache_purge uwsgi_store uwsgi_store_access "
      "working_directory zstd_dict_file");
  return names;
}

bool is_unsupported_directive(std::string_view name) {
  static const std::vector<std::string_view> prefixes = words_of(
      "auth_ldap auth_pam dav_ echo fancyindex geoip2 geoip_c geoip_o geoip_p http3_ image_filter js_ keyval "
      "memcached_ modsecurity mp4_ nchan_ pagespeed passenger_ perl_ quic_ scgi_ ssi_ userid_ vhost_traffic_ xml_ "
      "xslt_");
  return std::ranges::count(unsupported_directives(), name) > 0 ||
         std::ranges::any_of(prefixes, [name](std::string_view prefix) { return name.starts_with(prefix); });
}

}  // namespace sluice
