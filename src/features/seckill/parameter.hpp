#pragma once

#include <optional>
#include <string>

#include "sluice/http/error.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::seckill {

// A directive's parameter whose value comes from the client, such as user=$json_user.
class Parameter {
 public:
  Parameter(const Options& options, std::string_view name, std::size_t max_bytes, Loader& loader);

  // Returns the value. A missing or invalid value sets `error` to a 400 that names the parameter. Nothing is read if
  // `error` is already set.
  std::string_view read(Exchange& exchange, std::optional<Error>& error) const;
  // Returns true if the template has an $arg_NAME, which storage format 1 kept undecoded.
  bool is_decoded() const { return is_decoded_; }
  std::string_view read_undecoded(Exchange& exchange) const { return undecoded_.render(exchange); }
  Error invalid(std::string_view how, Exchange& exchange) const;

 private:
  Error missing(Exchange& exchange) const;

  Template text_;
  Template undecoded_;
  bool is_decoded_;
  std::size_t max_bytes_;
  std::string name_;
  bool is_from_json_;
};

}  // namespace sluice::features::seckill
