#pragma once

#include <string>

#include "sluice/loader.hpp"

namespace sluice::features::access_log {

// A `log_format`. However it escapes, a value cannot end the line.
class LineFormat {
 public:
  LineFormat(const Directive& log_format, Loader& loader);
  // nginx's "combined".
  explicit LineFormat(Loader& loader);

  void append_line(std::string& out, Exchange& exchange) const;
  const Directive* source() const { return source_; }

 private:
  enum class Escape { standard, json, none };

  const Directive* source_ = nullptr;
  Escape escape_ = Escape::standard;
  std::vector<Template::Part> parts_;
};

}  // namespace sluice::features::access_log
