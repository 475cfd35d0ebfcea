#pragma once

#include <string>

#include "sluice/pipeline/loader.hpp"

namespace sluice::features::access_log {

// A `log_format`. In every escape mode, a value cannot contain a line break.
class LineFormat {
 public:
  enum class BuiltIn {
    combined,
    combined_with_reason,  // This adds the reason when the gateway refused or failed the request.
    json,
  };

  LineFormat(const Directive& log_format, Loader& loader);
  LineFormat(BuiltIn which, Loader& loader);

  void append_line(std::string& out, Exchange& exchange) const;
  const Directive* source() const { return source_; }

 private:
  enum class Escape { standard, json, none };

  const Directive* source_ = nullptr;
  Escape escape_ = Escape::standard;
  std::vector<Template::Part> parts_;
  bool adds_reason_ = false;
};

}  // namespace sluice::features::access_log
