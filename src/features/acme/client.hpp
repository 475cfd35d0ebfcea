#pragma once

#include "features/acme/issuer.hpp"
#include "features/acme/jose.hpp"

namespace sluice::features::acme {

// A failure at the authority, or on the way there.
struct AcmeError : std::runtime_error {
  AcmeError(const std::string& cause, bool refused, Duration wait = {})
      : runtime_error(cause), is_refusal(refused), retry_after(wait) {}

  bool is_refusal;  // The authority has answered, and the same order would fail again.
  Duration retry_after;
};

// Makes the signed requests of RFC 8555 for one account. The tasks throw AcmeError.
class Client {
 public:
  Client(Loop& loop, const Issuer& issuer, const PrivateKey& account_key)
      : loop_(loop), issuer_(issuer), key_(account_key) {}

  // Reads the directory, and finds or creates the account.
  Task<> log_in();
  const nlohmann::json& directory() const { return directory_; }
  std::string key_authorization(const std::string& token) const { return token + '.' + key_.thumbprint(); }

  // A null payload reads the resource.
  Task<Fetched> post(std::string url, nlohmann::json payload);
  Task<nlohmann::json> read(std::string url);
  // Reads a resource until it no longer has this status.
  Task<nlohmann::json> wait_while(std::string status, std::string url);

 private:
  Task<Fetched> send(std::string url, std::optional<std::string> body);

  Loop& loop_;
  const Issuer& issuer_;
  JoseKey key_;
  nlohmann::json directory_;
  std::string account_;
  std::string nonce_;
};

// Describes a problem document.
std::string describe_problem(const nlohmann::json& problem);

}  // namespace sluice::features::acme
