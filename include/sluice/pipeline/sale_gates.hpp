#pragma once

#include <optional>
#include <string_view>

#include "sluice/base/task.hpp"
#include "sluice/http/error.hpp"

namespace sluice {

class Exchange;

// Says who may claim in one sale.
class SaleGate {
 public:
  struct Answer {
    std::optional<Error> refusal;
    std::string_view place;  // This names the visitor's place, and lasts as long as the request.
  };

  virtual ~SaleGate() = default;
  virtual Task<Answer> ask(Exchange& exchange) const = 0;
};

// The feature with this base has waiting rooms that are tied to sales.
class SaleGates {
 public:
  virtual ~SaleGates() = default;
  // Returns null if anyone may claim. Any thread may call it while the configuration serves.
  virtual const SaleGate* gate_of(std::string_view sale) const = 0;
};

}  // namespace sluice
