#pragma once

#include "sluice/pipeline/handler.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice {

// The "STATUS [TEXT]" of `return` and directives like it. For a redirect's status the text is the location, an error
// with no text gets the usual JSON, and 444 closes the connection.
class FixedReply {
 public:
  FixedReply(std::string_view name, int status, Template text) : name_(name), status_(status), text_(std::move(text)) {}
  FixedReply(const Directive& directive, Loader& loader);

  int status() const { return status_; }
  Verdict give(Exchange& exchange, std::string_view content_type = {}) const;

 private:
  std::string_view name_;
  int status_;
  Template text_;
};

}  // namespace sluice
