#pragma once

#include <map>
#include <string>
#include <vector>

#include "sluice/pipeline/route_builder.hpp"
#include "sluice/pipeline/template.hpp"

namespace sluice::features::cache {

// Finds the keys under which a URL would be cached, by routing it through each server that has a cache.
class UrlKeys {
 public:
  void add(const Template& key, const RouteBuilder& route);
  // Throws BadInput.
  Task<std::vector<std::string>> find(std::string url, const Exchange& asker) const;

 private:
  std::map<const Directive*, Router> routers_;  // The key is a server block.
  std::map<const Directive*, Template> keys_;   // The key is a route's block.
};

}  // namespace sluice::features::cache
