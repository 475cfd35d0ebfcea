#pragma once

#include <map>

#include <nlohmann/json_fwd.hpp>

#include "features/proxy/pool.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::features::proxy {

// An upstream as one configuration has it.
struct Group {
  std::shared_ptr<Upstream> upstream;
  PerWorker<UpstreamPool> pool;
  const Directive* hash = nullptr;
  Template hash_key;
};

// A configuration's upstreams: its `upstream` blocks, and the servers that `proxy_pass` names directly.
class UpstreamCatalog {
 public:
  static void declare(Registry& registry);
  void read_blocks(Loader& loader);

  // Makes an upstream of one server if no block has this name.
  Group for_authority(const Argument& authority, std::uint16_t default_port, Loader& loader);
  const Group* find_block(std::string_view name) const { return blocks_.find(name); }

  void report(nlohmann::json& status) const;

 private:
  Group add(const UpstreamSettings& settings, Loader& loader);

  Named<Group> blocks_{"upstream"};
  std::map<std::string, std::shared_ptr<Upstream>> by_name_;
};

}  // namespace sluice::features::proxy
