#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sluice/config/directive.hpp"

struct ssl_ctx_st;
struct ssl_st;

namespace sluice {

struct TlsCertificate {
  std::filesystem::path chain;
  std::filesystem::path key;
};

// An empty path or text leaves OpenSSL's default.
struct TlsSettings {
  // Reads `ssl_protocols` or a directive of the same form. Throws ConfigError.
  void read_protocols(const Directive& directive);

  std::vector<TlsCertificate> certificates;
  bool verify = true;                          // The peer's chain is verified, and so is a server's name.
  std::vector<std::filesystem::path> trusted;  // If this is empty, a client trusts the system's authorities.
  std::filesystem::path revoked;
  std::optional<int> verify_depth;
  bool allows_1_2 = true;
  bool allows_1_3 = true;
  std::string ciphers;
};

struct TlsServerSettings : TlsSettings {
  std::filesystem::path advertised_authorities;
  std::filesystem::path dh_parameters;
  std::string curves;
  std::vector<std::pair<std::string, std::string>> commands;  // These are passed to SSL_CONF_cmd.
  bool prefers_own_ciphers = false;
  std::size_t cached_sessions = 0;
  std::chrono::seconds session_lifetime{300};
  std::string ticket_keys;      // The keys are 80 bytes. Empty text turns tickets off.
  std::string session_context;  // A session resumes only where these 32 bytes are the same.
};

// An OpenSSL context. It is immutable, is shared by all threads, and is cheap to copy.
class TlsContext {
 public:
  // Both factories read the files. They throw std::runtime_error, whose text names the faulty setting but not its path.
  static TlsContext for_client(const TlsSettings& settings);
  // A client whose certificate fails still completes the handshake, so that it can be told why.
  static TlsContext for_server(const TlsServerSettings& settings);

  ssl_ctx_st* native() const { return context_.get(); }

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace sluice
