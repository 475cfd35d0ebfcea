#pragma once

#include <mutex>

#include "sluice/base/text.hpp"
#include "sluice/http/not_modified.hpp"
#include "sluice/net/resolver.hpp"
#include "sluice/net/tls.hpp"
#include "sluice/pipeline/limit_zones.hpp"
#include "sluice/pipeline/loader.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::lua {

// The TLS contexts for one set of lua_ssl_* directives. Each context is created on first use, because loading the
// system's CA certificates is slow.
class ClientTls {
 public:
  explicit ClientTls(TlsSettings settings) : settings_(std::move(settings)) {}

  // Throws std::runtime_error.
  TlsContext context(bool verifies) {
    const std::lock_guard lock{mutex_};
    std::optional<TlsContext>& made = verifies ? verifying_ : non_verifying_;
    if (!made) {
      TlsSettings settings = settings_;
      settings.verify = verifies;
      made = TlsContext::for_client(settings);
    }
    return *made;
  }

  const TlsSettings& settings() const { return settings_; }

 private:
  std::mutex mutex_;
  TlsSettings settings_;
  std::optional<TlsContext> verifying_;
  std::optional<TlsContext> non_verifying_;
};

using Limiters = StringMap<std::shared_ptr<const Limiter>>;

// The lua_* settings of the block in which a script runs. A timer keeps the settings of the script that created it.
struct LocationConfig : std::enable_shared_from_this<LocationConfig> {
  bool caches_code = true;
  bool checks_client_abort = false;
  bool needs_body = false;
  bool uses_default_type = true;
  bool transforms_underscores = true;
  bool logs_socket_errors = true;
  bool has_header_filter = false;
  bool has_body_filter = false;
  ModifiedSince modified_since = ModifiedSince::exact;
  Duration connect_timeout{60'000};
  Duration send_timeout{60'000};
  Duration read_timeout{60'000};
  Duration keepalive_timeout{60'000};
  std::int64_t pool_size = 30;
  Resolver resolver;
  std::shared_ptr<ClientTls> tls;
  std::optional<PerWorker<Redis>> redis;
  // Only requests may use the limiters, because only requests pin the configuration.
  std::shared_ptr<const Limiters> limiters;
};

}  // namespace sluice::features::lua
