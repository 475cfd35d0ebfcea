#pragma once

#include "features/admin/api.hpp"
#include "features/admin/guess_limit.hpp"
#include "features/admin/token.hpp"

namespace sluice::features::admin {

// Serves the console, and lets the holders of a token into the API.
class AdminHandler final : public Handler {
 public:
  struct Parts {
    const Token& main_token;
    GuessLimit& guesses;
    PerWorker<Redis> redis;
    const Api& api;
  };

  AdminHandler(std::string_view location, Parts parts) : location_(location), parts_(parts) {}
  Step run(Exchange& exchange) const override;

 private:
  Task<Verdict> serve_api(std::string_view path, Exchange& exchange) const;

  std::string_view location_;
  Parts parts_;
};

}  // namespace sluice::features::admin
