#pragma once

#include <optional>
#include <vector>

#include "sluice/base/text.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::map {

// The lookup table of a `map`, `geo` or `split_clients` block.
class Table {
 public:
  virtual ~Table() = default;
  // Returns null if no entry matches.
  virtual const Template* find(std::string_view source, Exchange& exchange) const = 0;
  virtual std::vector<const Template*> results() const = 0;
};

// Defines a variable for each named capture in the block's regexes.
void define_map_groups(const Directive& block, Loader& loader);
std::unique_ptr<Table> read_map(const Directive& block, Loader& loader);
std::unique_ptr<Table> read_geo(const Directive& block, Loader& loader);
std::unique_ptr<Table> read_split_clients(const Directive& block, Loader& loader);

}  // namespace sluice::features::map
