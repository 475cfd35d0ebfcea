#pragma once

#include "pipeline/route.hpp"

namespace sluice {

// `satisfy any`: runs access checks in order until one grants the request. If none does, a 401 outranks a 403, so that
// the client is asked for its credentials.
class SatisfyAny final : public Handler {
 public:
  explicit SatisfyAny(Route::Handlers checks) : checks_(std::move(checks)) {}
  Step run(Exchange& exchange) const override { return try_each(exchange); }

 private:
  Task<Verdict> try_each(Exchange& exchange) const;

  Route::Handlers checks_;
};

}  // namespace sluice
