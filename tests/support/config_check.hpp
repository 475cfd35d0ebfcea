#pragma once

#include "support/gateway.hpp"
#include "support/text.hpp"

namespace sluice::test {

/// What `sluice -t` says of a configuration that it must refuse, or "(accepted)".
inline std::string refusal_of(std::string_view http, std::string_view server, std::string_view main = "") {
  const TempDir folder;
  folder.write("keys", "ann " + std::string(64, 'a'));
  folder.write("jwks", R"({"kty":"oct","k":"YSBzZWNyZXQgb2YgdGhpcnR5LXR3byBieXRlcyBvciBtb3Jl"})");
  folder.write("sluice.conf", replace_all(one_server(http, server, main).text, "@PORT@", "1"));
  const Outcome outcome = run_sluice({"-t", "-p", folder.path(), "-c", folder.path("sluice.conf")});
  return outcome.status == 0 ? "(accepted)" : outcome.err;
}

}  // namespace sluice::test
