#pragma once

#include <deque>

#include "features/lua/captured_log.hpp"
#include "features/lua/init_replay.hpp"
#include "features/lua/location_config.hpp"
#include "features/lua/script.hpp"
#include "sluice/pipeline/sql_client.hpp"
#include "sluice/upstream/server_list.hpp"

namespace sluice::features::lua {

class Watchdog;
class SharedDict;

// The http-level settings and the scripts that all Lua VMs of one configuration share. A timer can keep this alive
// after a reload has replaced the configuration.
struct MainConfig {
  std::filesystem::path prefix;
  // `env NAME=VALUE` sets these, and they override the process's environment.
  StringMap<std::string> environment;
  std::optional<std::string> package_path;
  std::optional<std::string> package_cpath;
  std::deque<Script> scripts;
  const Script* init = nullptr;
  const Script* init_worker = nullptr;
  const Script* exit_worker = nullptr;
  bool has_log_script = false;
  std::shared_ptr<const LocationConfig> http_location;
  std::map<std::string, std::shared_ptr<SharedDict>> dicts;
  std::vector<PerWorker<Redis>> redis_clients;
  std::map<std::string, std::shared_ptr<upstream::ServerList>> upstreams;
  SqlClient::Connect connect_to_sql = nullptr;
  std::shared_ptr<CapturedLog> captured_log;  // This is null without lua_capture_error_log.
  mutable InitRecording init_recording;       // Only the first run of init_by_lua writes to this.
  mutable std::deque<std::atomic<int>> worker_pids;
  // Only requests may call this, because only requests pin the configuration.
  Loader::VariableFinder find_variable;
  std::shared_ptr<Watchdog> watchdog;
  std::size_t workers = 1;
  std::size_t max_memory = 1024 * 1024 * 1024;
  Duration max_run_time{10'000};
  std::size_t max_pending_timers = 1024;
  std::size_t max_running_timers = 256;
  std::int64_t regex_cache_max_entries = 1024;
  std::int64_t match_limit = 0;
};

}  // namespace sluice::features::lua
