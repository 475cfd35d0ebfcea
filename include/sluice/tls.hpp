#pragma once

#include <filesystem>
#include <memory>

struct ssl_ctx_st;
struct ssl_st;

namespace sluice {

struct TlsClientSettings {
  bool verify = true;                 // the server's chain and name
  std::filesystem::path trusted;      // empty for the system's authorities
  std::filesystem::path certificate;  // with its key, for servers that ask for one
  std::filesystem::path key;
};

// Immutable, and shared by all threads. Copies are cheap.
class TlsContext {
 public:
  // Reads the files. Throws std::runtime_error, whose text says which setting is at fault but not its path.
  static TlsContext for_client(const TlsClientSettings& settings);

  ssl_ctx_st* native() const { return context_.get(); }

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace sluice
