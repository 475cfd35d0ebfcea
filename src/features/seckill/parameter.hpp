#pragma once

#include <optional>
#include <string>

#include "sluice/http/error.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::seckill {

// One of a directive's templates, such as user=$json_user, whose value comes from the client.
class Parameter {
 public:
  Parameter(const Options& options, std::string_view name, std::size_t most_bytes, Loader& loader);

  // If it is missing or unfit, `fault` gets a 400 that names it, unless it has one already.
  std::string_view read(Exchange& exchange, std::optional<Error>& fault) const;
  // Whether it has an $arg_NAME, which format 1 stored undecoded.
  bool is_decoded() const { return is_decoded_; }
  std::string_view read_undecoded(Exchange& exchange) const { return undecoded_.render(exchange); }
  Error bad(std::string_view how, Exchange& exchange) const;

 private:
  Error missing(Exchange& exchange) const;

  Template text_;
  Template undecoded_;
  bool is_decoded_;
  std::size_t most_bytes_;
  std::string name_;
  bool is_from_json_;
};

}  // namespace sluice::features::seckill
