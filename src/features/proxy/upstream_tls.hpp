#pragma once

#include <memory>
#include <optional>
#include <string>

#include "sluice/net/tls.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::features::proxy {

// A block's `proxy_ssl_` directives.
struct UpstreamTls {
  static void declare(Registry& registry);
  static UpstreamTls read(const Directive& block, Loader& loader);

  std::shared_ptr<const TlsContext> context;
  std::string identity;  // of the settings and the files' contents
  std::optional<Template> name;
  bool sends_name = true;
};

// "host:port" or "[address]:port" as a certificate would name it.
std::string name_without_port(std::string_view authority);

}  // namespace sluice::features::proxy
