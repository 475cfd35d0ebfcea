#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sluice/config/directive.hpp"

struct ssl_ctx_st;
struct ssl_st;
struct x509_st;

namespace sluice {

struct TlsCertificate {
  std::filesystem::path chain;
  std::filesystem::path key;
};

// An empty path or text leaves OpenSSL's default.
struct TlsSettings {
  // Reads `ssl_protocols` or directives of the same form, whose repeats add up. Throws ConfigError.
  void read_protocols(Directives directives);
  // Takes the text of an `ssl_password_file`, which has one pass phrase on each line.
  void read_passwords(std::string_view lines);

  std::vector<TlsCertificate> certificates;
  bool verify = true;                          // The peer's chain is verified, and so is a server's name.
  std::vector<std::filesystem::path> trusted;  // If this is empty, a client trusts the system's authorities.
  std::filesystem::path revoked;
  std::optional<int> verify_depth;
  bool allows_1_2 = true;
  bool allows_1_3 = true;
  std::string ciphers;
  std::vector<std::string> passwords;                         // These are tried in turn on an encrypted key.
  std::vector<std::pair<std::string, std::string>> commands;  // These are passed to SSL_CONF_cmd.
};

struct TlsServerSettings : TlsSettings {
  std::filesystem::path advertised_authorities;
  std::filesystem::path dh_parameters;
  std::string curves;
  bool prefers_own_ciphers = false;
  std::size_t cached_sessions = 0;
  std::chrono::seconds session_lifetime{300};
  std::string ticket_keys;      // The keys are 80 bytes. Empty text turns tickets off.
  std::string session_context;  // A session resumes only where these 32 bytes are the same.
};

// OCSP responses by certificate. Any thread may use them.
class Staples {
 public:
  // Empty text removes the certificate's response.
  void set(const x509_st& certificate, std::string response, Instant expiry);
  // Returns empty text unless the certificate has a response that is still valid.
  std::string find(const x509_st& certificate) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::pair<std::string, Instant>> responses_;  // The key is the certificate's fingerprint.
};

// An OpenSSL context. It is immutable, is shared by all threads, and is cheap to copy.
class TlsContext {
 public:
  // Both factories read the files. They throw std::runtime_error, whose text names the faulty setting but not its path.
  static TlsContext for_client(const TlsSettings& settings);
  // A client whose certificate fails still completes the handshake, so that it can be told why.
  static TlsContext for_server(const TlsServerSettings& settings);

  ssl_ctx_st* native() const { return context_.get(); }

  // The OCSP responses that a server sends with its certificates. Unlike the rest, they change while it serves.
  Staples& staples() const { return *staples_; }
  const std::string& session_context() const { return session_context_; }

 private:
  std::shared_ptr<ssl_ctx_st> context_;
  std::string session_context_;
  Staples* staples_ = nullptr;  // The OpenSSL context owns them, because a connection may outlive this object.
};

}  // namespace sluice
