#pragma once

#include <optional>
#include <vector>

#include "sluice/base/text.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::map {

// What a `map` or `split_clients` block makes of its source's text.
class Table {
 public:
  virtual ~Table() = default;
  // Null if nothing applies.
  virtual const Template* find(std::string_view source, Exchange& exchange) const = 0;
  virtual std::vector<const Template*> results() const = 0;
};

// Defines the variables of its patterns' named groups.
void define_map_groups(const Directive& block, Loader& loader);
std::unique_ptr<Table> read_map(const Directive& block, Loader& loader);
std::unique_ptr<Table> read_split(const Directive& block, Loader& loader);

}  // namespace sluice::features::map
