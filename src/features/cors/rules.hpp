#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/config/directive.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/loader.hpp"
#include "sluice/pipeline/regex.hpp"

namespace sluice::features::cors {

// One `cors` directive.
class Rules {
 public:
  Rules(const Directive& directive, Loader& loader);

  // Whether the request is a browser's question about a request that it wants to make.
  static bool is_preflight(const Request& request);
  Verdict answer_preflight(Exchange& exchange) const;
  // Replaces whatever the reply says about other origins.
  void mark_reply(Exchange& exchange) const;

 private:
  void add_origin(const Argument& word, Loader& loader);
  bool allows(std::string_view origin) const;

  bool allows_any_ = false;
  std::vector<std::string> origins_;  // These are in lower case, and each may have one "*".
  std::vector<Regex> patterns_;
  bool allows_credentials_ = false;
  std::optional<std::string> methods_;  // Without a list, whatever is asked for is allowed.
  std::optional<std::string> headers_;
  std::string exposed_;
  std::string max_age_ = "600";
};

}  // namespace sluice::features::cors
