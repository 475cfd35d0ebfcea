#pragma once

#include <vector>

#include <nlohmann/json.hpp>

#include "sluice/pipeline/feature.hpp"

namespace sluice::features::admin {

// What one configuration says of this gateway.
class GatewayStatus {
 public:
  explicit GatewayStatus(const Loader& loader);

  // The id stays the same over reloads and restarts.
  const std::string& id() const { return about_.at("id").get_ref<const std::string&>(); }
  nlohmann::json report(Worker& worker) const;

 private:
  nlohmann::json about_;
  std::vector<StatusSource*> sources_;
};

}  // namespace sluice::features::admin
