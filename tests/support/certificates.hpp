#pragma once

#include <string>
#include <string_view>

#include "support/files.hpp"

namespace sluice::test {

struct Certificate {
  std::string file;
  std::string key;

  /// As a server names it.
  std::string directives() const { return "ssl_certificate " + file + "; ssl_certificate_key " + key + ";"; }
};

/// A certificate authority that lasts as long as this object.
class Authority {
 public:
  Authority();

  std::string file() const { return folder_.path("authority.pem"); }
  /// `alternative_names` is as OpenSSL writes them; by default, `name` as a host name.
  Certificate issue(const std::string& name, std::string_view alternative_names = "");

 private:
  TempDir folder_;
  int issued_ = 0;
};

}  // namespace sluice::test
