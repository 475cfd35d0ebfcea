#pragma once

#include <memory>
#include <optional>
#include <string>

#include "sluice/net/tls.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::upstream {

// A block's `proxy_ssl_` directives, or those of another prefix than "proxy_".
struct UpstreamTls {
  static void declare(Registry& registry, std::string_view prefix);
  static UpstreamTls read(const Directive& block, std::string_view prefix, Loader& loader);

  std::shared_ptr<const TlsContext> context;
  std::string identity;  // This identifies the settings and the contents of their files.
  std::optional<Template> name;
  bool sends_name = true;
};

// "host:port" or "[address]:port" as a certificate would name it.
std::string name_without_port(std::string_view authority);

}  // namespace sluice::upstream
