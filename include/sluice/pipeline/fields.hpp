#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "sluice/pipeline/exchange.hpp"

// Reading what a client sends to one of Sluice's own APIs.
namespace sluice {

// A 400 that names its cause. An admin route may let it escape.
class BadInput : public std::runtime_error {
 public:
  // The label must be a literal.
  explicit BadInput(const std::string& cause, std::string_view name = "bad_request")
      : std::runtime_error(cause), label(name) {}

  Verdict refuse(Exchange& exchange) const { return exchange.fail({400, label, exchange.arena.keep(what())}); }

  std::string_view label;
};

// The body, which has been read whole, as an object: JSON, or a form whose values are all strings. Throws BadInput.
nlohmann::json read_fields(const Exchange& exchange);

// Reads the members of such an object. One that is missing, null or empty is absent. Each throws BadInput.
class Fields {
 public:
  explicit Fields(const nlohmann::json& object) : object_(object) {}

  // Even if it is null or empty, which is how an edit clears it.
  bool mentions(const char* name) const;
  const nlohmann::json* find(const char* name) const;
  std::optional<std::string> text(const char* name, std::size_t most_bytes) const;
  std::optional<std::int64_t> integer(const char* name, std::int64_t least, std::int64_t most) const;
  std::optional<bool> flag(const char* name) const;
  std::optional<std::int64_t> time(const char* name) const;

  void refuse_all_but(const std::vector<std::string_view>& known) const;

 private:
  const nlohmann::json& object_;
};

// A whole number in the query. Throws BadInput.
std::int64_t query_integer(const Exchange& exchange, const char* name, std::int64_t least, std::int64_t most,
                           std::int64_t otherwise);
// A flag in the query: false if it is not named, and `bare` if it has no value. Throws BadInput.
bool query_flag(const Exchange& exchange, const char* name, bool bare);

}  // namespace sluice
