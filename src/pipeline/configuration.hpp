#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "config/reader.hpp"
#include "pipeline/addresses.hpp"
#include "pipeline/variable_table.hpp"
#include "sluice/base/metrics.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice {

struct ProcessSettings {
  std::size_t workers = 1;
  std::size_t worker_connections = 16384;
  Duration shutdown_timeout{30'000};
  std::optional<int> priority;
  std::optional<std::uint64_t> largest_core;
  bool daemon = false;
  const Directive* user = nullptr;
  std::filesystem::path pid_file;
  std::shared_ptr<const ErrorLog> error_log;
};

// Everything that one load produces. It never changes, and a request keeps the configuration that it started with.
struct Configuration {
  struct PerWorkerSlot {
    std::string key;
    std::function<std::shared_ptr<void>(Worker&)> make;
  };

  ConfigTree tree;
  VariableTable variables;
  std::vector<std::unique_ptr<Feature>> features;
  ProcessSettings process;
  std::vector<std::unique_ptr<VirtualServer>> servers;
  Addresses addresses;
  std::vector<PerWorkerSlot> per_worker;
  std::vector<std::shared_ptr<LogFile>> log_files;
  std::set<std::filesystem::path> temp_folders;  // Only those that a directive names are listed.
  std::vector<std::string> warnings;
};

// What outlives any one configuration. Only the metrics may be used off the main thread.
struct ProcessState {
  Metrics metrics;
  StringMap<std::weak_ptr<void>> shared;
};

// Loading has no side effects. Throws one ConfigError for all the problems that it finds.
std::shared_ptr<Configuration> load_configuration(const ConfigSource& source, std::span<const FeatureFactory> features,
                                                  ProcessState& process);

}  // namespace sluice
