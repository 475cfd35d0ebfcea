#pragma once

#include <memory>
#include <string>

#include "sluice/upstream/protocol.hpp"

// FastCGI as bytes. A connection carries one request at a time, whose id is always 1.
namespace sluice::features::fastcgi {

// Appends the records that begin a request and carry its parameters.
class RequestStart {
 public:
  RequestStart(std::string& out, bool keeps_connection);

  void add_param(std::string_view name, std::string_view value);
  void finish();

 private:
  std::string& out_;
  std::string params_;
};

std::unique_ptr<upstream::Codec> make_codec();

}  // namespace sluice::features::fastcgi
