#pragma once

#include <map>

#include <nlohmann/json_fwd.hpp>

#include "sluice/pipeline/feature.hpp"
#include "sluice/upstream/balancer.hpp"
#include "upstream/pool.hpp"

namespace sluice::upstream {

// An upstream as one configuration has it.
struct ConfiguredGroup {
  std::shared_ptr<Group> upstream;
  PerWorker<Pool> pool;
  const Directive* hash = nullptr;
  Template hash_key;
  std::shared_ptr<const Balancer> balancer;
  PerWorker<DynamicPools> balanced_pools;  // These are for the servers that the balancer names.
};

// A configuration's upstreams: its `upstream` blocks, and the servers that `proxy_pass` names directly.
class UpstreamCatalog {
 public:
  static void declare(Registry& registry);
  void read_blocks(Loader& loader);
  void add_balancers(Loader& loader);
  // Undoes ServerList::set_down() in the upstreams that a reload has carried over.
  void reset_servers() const;
  std::map<std::string, std::shared_ptr<ServerList>> server_lists() const;

  // Makes an upstream of one server if no block has this name.
  ConfiguredGroup for_authority(const Argument& authority, std::uint16_t default_port, Loader& loader);
  const ConfiguredGroup* find_block(std::string_view name) const { return blocks_.find(name); }

  void report(nlohmann::json& status) const;

 private:
  ConfiguredGroup add(const GroupSettings& settings, Loader& loader);

  Named<ConfiguredGroup> blocks_{"upstream"};
  std::vector<std::pair<const Directive*, ConfiguredGroup*>> in_file_order_;
  std::map<std::string, std::shared_ptr<Group>> by_name_;
};

}  // namespace sluice::upstream
