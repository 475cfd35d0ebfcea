#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct evp_pkey_st;
struct ssl_st;
struct x509_st;

namespace sluice {

using Certificate = std::shared_ptr<x509_st>;
using PrivateKey = std::shared_ptr<evp_pkey_st>;

// A certificate with the chain that follows it, and its key.
struct TlsIdentity {
  // Makes one connection present this identity. Returns false if the key is not the certificate's.
  bool apply_to(ssl_st* connection) const;

  std::vector<Certificate> chain;
  PrivateKey key;
};

// Text that holds no certificate gives an empty list.
std::vector<Certificate> read_certificates(std::string_view pem);
// Returns null if the text holds no key, or the pass phrase is wrong.
PrivateKey read_private_key(std::string_view pem, const std::string& pass_phrase = "");

// Owns an object of OpenSSL's.
template <class T>
std::unique_ptr<T, void (*)(T*)> own(T* object, void (*free)(T*)) {
  return {object, free};
}

// Encodes an object with one of OpenSSL's i2d functions.
template <class T>
std::string to_der(const T* object, int (*encode)(const T*, unsigned char**)) {
  std::string bytes(std::max(encode(object, nullptr), 0), '\0');
  auto* end = reinterpret_cast<unsigned char*>(bytes.data());
  if (!bytes.empty()) encode(object, &end);
  return bytes;
}

// Empties this thread's OpenSSL error queue at the end of a scope. An error left there would be mistaken for the next
// connection's.
struct ErrorQueueGuard {
  ~ErrorQueueGuard();
};

}  // namespace sluice
