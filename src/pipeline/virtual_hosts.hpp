#pragma once

#include <string>
#include <vector>

#include "pipeline/locations.hpp"
#include "pipeline/server_tls.hpp"
#include "sluice/http/codec.hpp"
#include "sluice/http/host_table.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice {

struct Http2Settings {
  bool is_on = false;
  std::uint32_t max_streams = 128;
  std::uint32_t initial_window = 64 * 1024;
};

struct VirtualServer {
  std::string name;
  std::string shown_name;  // Logs use this name.
  Route route;
  Locations locations;
  ServerTls tls;
  Http2Settings http2;
  Duration header_timeout{60'000};
  HeadLimits head_limits;
  bool underscores_in_headers = false;
  bool ignores_invalid_headers = true;
  bool merge_slashes = true;
};

// The servers that listen on one address, chosen by the Host header.
class VirtualHosts {
 public:
  void add(const VirtualServer& server, const Directive& block, const Directive* default_mark, Loader& loader);
  const VirtualServer& default_server() const { return *default_; }
  // If `exchange` is not null, a pattern that matches sets its captures.
  const VirtualServer& find(std::string_view host, Exchange* exchange) const;
  // The server for the SNI name that a client sends. It always has TLS settings, if the default server has.
  const VirtualServer& find_for_tls(std::string_view name) const;
  bool speaks_http2(const VirtualServer& server) const { return listens_for_http2 || server.http2.is_on; }

  const Directive* secured_by = nullptr;  // This is a `listen` directive that has "ssl".
  bool listens_for_http2 = false;
  bool expects_proxy_header = false;

 private:
  using Names = HostTable<const VirtualServer*>;

  void add_name(const Argument& name, const VirtualServer& server, Loader& loader);

  std::vector<const VirtualServer*> servers_;
  const VirtualServer* default_ = nullptr;
  bool default_is_marked_ = false;
  Names names_;
  std::vector<std::pair<Regex, const VirtualServer*>> regexes_;
};

}  // namespace sluice
