#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "sluice/pipeline/exchange.hpp"

// These helpers read what a client sends to Sluice's own APIs.
namespace sluice {

// An exception that becomes a 400 with its cause. An admin route need not catch it.
class BadInput : public std::runtime_error {
 public:
  // The label must be a literal.
  explicit BadInput(const std::string& cause, std::string_view name = "bad_request")
      : std::runtime_error(cause), label(name) {}

  Verdict refuse(Exchange& exchange) const { return exchange.fail({400, label, exchange.arena.keep(what())}); }

  std::string_view label;
};

// Parses a fully read body as a JSON object, or as a form whose values are all strings. Throws BadInput.
nlohmann::json read_fields(const Exchange& exchange);

// Reads the members of an object from read_fields(). A missing, null or empty member counts as absent. Every reader
// throws BadInput.
class Fields {
 public:
  explicit Fields(const nlohmann::json& object) : object_(object) {}

  // Whether the member is present, even as null or empty text, which is how an edit clears a value.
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
// Reads a flag from the query. It is false if it is missing, and `bare` if it has no value. Throws BadInput.
bool query_flag(const Exchange& exchange, const char* name, bool bare);

}  // namespace sluice
