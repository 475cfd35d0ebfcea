#include "support/certificates.hpp"

#include <fmt/format.h>

#include "support/process.hpp"

namespace sluice::test {
namespace {

void make_certificate(const Certificate& made, const std::string& name, const std::vector<std::string>& more) {
  std::vector<std::string> command{
      "openssl", "req",   "-x509", "-newkey", "ec",          "-pkeyopt", "ec_paramgen_curve:P-256",
      "-noenc",  "-days", "2",     "-subj",   "/CN=" + name, "-out",     made.file,
      "-keyout", made.key};
  command.insert(command.end(), more.begin(), more.end());
  const Outcome outcome = run(command);
  if (outcome.status != 0) throw std::runtime_error{"openssl failed: " + outcome.err};
}

}  // namespace

Authority::Authority() { make_certificate({file(), folder_.path("authority.key")}, "Test authority", {}); }

Certificate Authority::issue(const std::string& name, std::string_view alternative_names) {
  const std::string stem = folder_.path(std::to_string(++issued_));
  Certificate made{stem + ".pem", stem + ".key"};
  const std::string names = alternative_names.empty() ? "DNS:" + name : std::string{alternative_names};
  make_certificate(made, name,
                   {"-CA", file(), "-CAkey", folder_.path("authority.key"), "-addext", "subjectAltName=" + names,
                    "-addext", "basicConstraints=CA:FALSE"});
  return made;
}

}  // namespace sluice::test
