#pragma once

#include <deque>
#include <mutex>

#include "features/lua/script.hpp"
#include "sluice/net/resolver.hpp"
#include "sluice/net/tls.hpp"
#include "sluice/pipeline/limit_zones.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::lua {

class Overseer;
class SharedDict;

// The contexts for one set of lua_ssl_* directives. Each is made when first wanted, since loading the system's
// authorities is slow.
class ClientTls {
 public:
  explicit ClientTls(TlsSettings settings) : settings_(std::move(settings)) {}

  // Throws std::runtime_error.
  TlsContext context(bool verifies) {
    const std::lock_guard lock{mutex_};
    std::optional<TlsContext>& made = verifies ? verifying_ : trusting_;
    settings_.verify = verifies;
    if (!made) made = TlsContext::for_client(settings_);
    return *made;
  }

 private:
  std::mutex mutex_;
  TlsSettings settings_;
  std::optional<TlsContext> verifying_;
  std::optional<TlsContext> trusting_;
};

using Limiters = StringMap<std::shared_ptr<const Limiter>>;

// The settings of the block in which a script runs. A timer keeps those of the script that set it.
struct Site : std::enable_shared_from_this<Site> {
  bool caches_code = true;
  bool stops_if_client_leaves = false;
  bool needs_body = false;
  bool uses_default_type = true;
  bool transforms_underscores = true;
  bool logs_socket_errors = true;
  Duration connect_timeout{60'000};
  Duration send_timeout{60'000};
  Duration read_timeout{60'000};
  Duration keepalive_timeout{60'000};
  std::int64_t pool_size = 30;
  Resolver resolver;
  std::shared_ptr<ClientTls> tls;
  std::optional<PerWorker<Redis>> redis;
  std::shared_ptr<const Limiters> limiters;  // only for requests, which pin the configuration
};

// What all the Lua states of one configuration share. Timers can keep it after the configuration has gone.
struct Program {
  std::filesystem::path prefix;
  StringMap<std::string> environment;  // from `env NAME=VALUE`, ahead of the process's own
  std::optional<std::string> package_path;
  std::optional<std::string> package_cpath;
  std::deque<Script> scripts;
  const Script* init = nullptr;
  const Script* init_worker = nullptr;
  std::shared_ptr<const Site> http_site;
  std::map<std::string, std::shared_ptr<SharedDict>> dicts;
  std::vector<PerWorker<Redis>> redis_clients;
  Loader::VariableFinder find_variable;  // only for requests
  std::shared_ptr<Overseer> overseer;
  std::size_t workers = 1;
  std::size_t most_memory = 1024 * 1024 * 1024;
  Duration longest_turn{10'000};
  std::size_t most_pending_timers = 1024;
  std::size_t most_running_timers = 256;
  std::int64_t most_cached_patterns = 1024;
  std::int64_t match_limit = 0;
};

}  // namespace sluice::features::lua
