#pragma once

#include <map>

#include <nlohmann/json_fwd.hpp>

#include "features/proxy/upstream.hpp"
#include "sluice/loader.hpp"

namespace sluice::features::proxy {

// A configuration's upstreams: its `upstream` blocks, and the servers that `proxy_pass` names directly.
class UpstreamCatalog {
 public:
  void read_blocks(Loader& loader);

  // Makes an upstream of one server if no block has this name.
  PerWorker<UpstreamPool> for_authority(const Argument& authority, Loader& loader);
  const PerWorker<UpstreamPool>* find_block(std::string_view name) const { return blocks_.find(name); }

  void report(nlohmann::json& status) const;

 private:
  PerWorker<UpstreamPool> add(const UpstreamSettings& settings, Loader& loader);

  Named<PerWorker<UpstreamPool>> blocks_{"upstream"};
  std::map<std::string, std::shared_ptr<Upstream>> by_name_;
};

}  // namespace sluice::features::proxy
