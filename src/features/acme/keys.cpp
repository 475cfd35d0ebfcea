#include "features/acme/keys.hpp"

#include <stdexcept>

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "sluice/base/address.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::acme {
namespace {

constexpr std::size_t longest_common_name = 64;

void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error{"OpenSSL could not make a key or a certificate"};
}

PrivateKey new_key(KeyType type) {
  const std::string curve = "P-" + std::to_string(type.bits);
  EVP_PKEY* key = type.is_rsa ? EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", static_cast<std::size_t>(type.bits))
                              : EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", curve.c_str());
  require(key != nullptr);
  return {key, EVP_PKEY_free};
}

auto extension(const char* name, const std::string& value) {
  auto made = own(X509V3_EXT_nconf(nullptr, nullptr, name, value.c_str()), X509_EXTENSION_free);
  require(made != nullptr);
  return made;
}

auto alternative_names(const std::vector<std::string>& identifiers) {
  std::string names = "critical";
  for (const std::string& identifier : identifiers)
    names += (IpAddress::parse(identifier) ? ",IP:" : ",DNS:") + identifier;
  return extension("subjectAltName", names);
}

void set_common_name(X509_NAME* name, const std::string& text) {
  require(X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_UTF8, reinterpret_cast<const unsigned char*>(text.c_str()),
                                     -1, -1, 0) == 1);
}

}  // namespace

std::optional<KeyType> KeyType::parse(std::string_view text) {
  for (const KeyType type :
       {KeyType{false, 256}, {false, 384}, {false, 521}, {true, 2048}, {true, 3072}, {true, 4096}}) {
    if (text == type.text() || text == (type.is_rsa ? "rsa" : "ecdsa")) return type;
  }
  return std::nullopt;
}

std::string generate_key(KeyType type) {
  const ErrorQueueGuard guard;
  const auto memory = own(BIO_new(BIO_s_mem()), BIO_vfree);
  require(PEM_write_bio_PrivateKey(memory.get(), new_key(type).get(), nullptr, nullptr, 0, nullptr, nullptr) == 1);
  char* start = nullptr;
  const long size = BIO_get_mem_data(memory.get(), &start);
  return {start, static_cast<std::size_t>(size)};
}

std::string make_certificate_request(const PrivateKey& key, const std::vector<std::string>& identifiers,
                                     bool has_common_name) {
  const ErrorQueueGuard guard;
  const auto request = own(X509_REQ_new(), X509_REQ_free);
  const auto names = alternative_names(identifiers);
  const auto extensions = own<STACK_OF(X509_EXTENSION)>(
      sk_X509_EXTENSION_new_null(), [](STACK_OF(X509_EXTENSION) * stack) { sk_X509_EXTENSION_free(stack); });
  require(request && extensions && sk_X509_EXTENSION_push(extensions.get(), names.get()) > 0);
  if (has_common_name && identifiers[0].size() <= longest_common_name)
    set_common_name(X509_REQ_get_subject_name(request.get()), identifiers[0]);
  require(X509_REQ_add_extensions(request.get(), extensions.get()) == 1 &&
          X509_REQ_set_pubkey(request.get(), key.get()) == 1 &&
          X509_REQ_sign(request.get(), key.get(), EVP_sha256()) > 0);
  return to_der(request.get(), i2d_X509_REQ);
}

TlsIdentity make_challenge_identity(const std::string& identifier, std::string_view key_authorization) {
  constexpr const char* acme_identifier = "1.3.6.1.5.5.7.1.31";
  constexpr long day = 86'400;
  const ErrorQueueGuard guard;
  TlsIdentity identity{{Certificate{X509_new(), X509_free}}, new_key({})};
  X509* certificate = identity.chain[0].get();
  require(certificate != nullptr);
  X509_set_version(certificate, X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1);
  X509_gmtime_adj(X509_getm_notBefore(certificate), -day);
  X509_gmtime_adj(X509_getm_notAfter(certificate), day);
  for (X509_NAME* name : {X509_get_subject_name(certificate), X509_get_issuer_name(certificate)})
    set_common_name(name, "ACME challenge");
  // The value is an OCTET STRING of 32 bytes.
  const auto digest = extension(acme_identifier, "critical,DER:0420" + to_hex(sha256(key_authorization)));
  require(X509_add_ext(certificate, alternative_names({identifier}).get(), -1) == 1 &&
          X509_add_ext(certificate, digest.get(), -1) == 1 && X509_set_pubkey(certificate, identity.key.get()) == 1 &&
          X509_sign(certificate, identity.key.get(), EVP_sha256()) > 0);
  return identity;
}

bool key_fits(const Certificate& certificate, const PrivateKey& key) {
  const ErrorQueueGuard guard;
  return key && X509_check_private_key(certificate.get(), key.get()) == 1;
}

std::string issuer_common_name(const Certificate& certificate) {
  std::string name(256, '\0');
  name.resize(std::max(0, X509_NAME_get_text_by_NID(X509_get_issuer_name(certificate.get()), NID_commonName,
                                                    name.data(), static_cast<int>(name.size()))));
  return name;
}

}  // namespace sluice::features::acme
