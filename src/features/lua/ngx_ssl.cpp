// The bindings of ngx.ssl, ngx.ssl.clienthello and ngx.ocsp.
#include <openssl/ssl.h>

#include "features/lua/binding.hpp"
#include "features/lua/certificate_chain.hpp"
#include "sluice/net/ocsp.hpp"
#include "sluice/pipeline/tls_hook.hpp"

namespace sluice::features::lua {
namespace {

SSL* tls_in(lua_State* state, Phases phases) { return require_phase(state, phases).context.handshake->stream.tls(); }

const ConnectionInfo& connection_of(lua_State* state) {
  const TlsHandshake* handshake = current_run(state).context.handshake;
  return handshake ? handshake->connection : *require_request(state).context.exchange->connection;
}

// Returns null for a request without TLS.
SSL* any_tls(lua_State* state) {
  const TlsHandshake* handshake = current_run(state).context.handshake;
  return handshake ? handshake->stream.tls() : connection_of(state).tls;
}

std::string_view bytes(const unsigned char* start, std::size_t size) {
  return {reinterpret_cast<const char*>(start), size};
}

int push_outcome(lua_State* state, bool succeeded, std::string_view failure) {
  const ErrorQueueGuard guard;
  return succeeded ? push_all(state, true) : push_all(state, nil, failure);
}

std::vector<Certificate> der_chain_at(lua_State* state, int index) {
  const ErrorQueueGuard guard;
  const std::string_view text = text_at(state, index);
  const auto* next = reinterpret_cast<const unsigned char*>(text.data());
  std::vector<Certificate> chain;
  for (const auto* end = next + text.size(); next < end;) {
    if (!chain.emplace_back(d2i_X509(nullptr, &next, end - next), X509_free)) return {};
  }
  return chain;
}

int chain_pem_to_der(lua_State* state) {
  std::string der;
  for (const Certificate& certificate : read_certificates(text_at(state, 1)))
    der += to_der(certificate.get(), i2d_X509);
  return der.empty() ? push_all(state, nil, "PEM_read_bio_X509_AUX() failed") : push_all(state, der);
}

int key_pem_to_der(lua_State* state) {
  const PrivateKey key = read_private_key(text_at(state, 1), std::string{text_at(state, 2)});
  return key ? push_all(state, to_der(key.get(), i2d_PrivateKey))
             : push_all(state, nil, "PEM_read_bio_PrivateKey() failed");
}

int parse_chain(lua_State* state) {
  const std::vector<Certificate> chain = der_chain_at(state, 1);
  if (chain.empty()) return push_all(state, nil, "d2i_X509_bio() failed");
  CertificateStack* stack = sk_X509_new_null();
  for (const Certificate& certificate : chain) X509_add_cert(stack, certificate.get(), X509_ADD_FLAG_UP_REF);
  lua_pushlightuserdata(state, stack);
  return 1;
}

int parse_key(lua_State* state) {
  const ErrorQueueGuard guard;
  const std::string_view der = text_at(state, 1);
  const auto* start = reinterpret_cast<const unsigned char*>(der.data());
  EVP_PKEY* key = d2i_AutoPrivateKey(nullptr, &start, static_cast<long>(der.size()));
  if (!key) return push_all(state, nil, "d2i_PrivateKey_bio() failed");
  lua_pushlightuserdata(state, key);
  return 1;
}

int free_chain(lua_State* state) {
  sk_X509_pop_free(pointer_at<CertificateStack>(state, 1), X509_free);
  return 0;
}

int free_key(lua_State* state) {
  EVP_PKEY_free(pointer_at<EVP_PKEY>(state, 1));
  return 0;
}

int clear_certificates(lua_State* state) {
  SSL_certs_clear(tls_in(state, handshake_phases));
  return push_all(state, true);
}

int set_chain(lua_State* state) {
  SSL* ssl = tls_in(state, handshake_phases);
  const std::vector<Certificate> chain = certificates_of(pointer_at<CertificateStack>(state, 1));
  bool succeeded = !chain.empty() && SSL_use_certificate(ssl, chain[0].get()) == 1 && SSL_clear_chain_certs(ssl) == 1;
  for (std::size_t i = 1; succeeded && i < chain.size(); ++i) succeeded = SSL_add1_chain_cert(ssl, chain[i].get()) == 1;
  return push_outcome(state, succeeded, "SSL_use_certificate() failed");
}

int set_key(lua_State* state) {
  return push_outcome(state, SSL_use_PrivateKey(tls_in(state, handshake_phases), pointer_at<EVP_PKEY>(state, 1)) == 1,
                      "SSL_use_PrivateKey() failed");
}

// Takes the authorities to advertise, the depth, and further authorities to trust. Each may be nil. As with
// `ssl_verify_client optional`, the request must look at $ssl_client_verify.
int verify_client(lua_State* state) {
  SSL* ssl = tls_in(state, handshake_phases);
  SSL_set_verify(ssl, SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 1; });
  if (!lua_isnil(state, 2))
    SSL_set_verify_depth(ssl, static_cast<int>(std::clamp<std::int64_t>(integer_at(state, 2), 0, 100)));
  if (lua_isnil(state, 1) && lua_isnil(state, 3)) return push_all(state, true);
  const auto store = own(X509_STORE_new(), X509_STORE_free);
  SSL_set_client_CA_list(ssl, sk_X509_NAME_new_null());
  for (const int index : {1, 3}) {
    if (lua_isnil(state, index)) continue;
    for (const Certificate& authority : certificates_of(pointer_at<CertificateStack>(state, index))) {
      X509_STORE_add_cert(store.get(), authority.get());
      if (index == 1) SSL_add_client_CA(ssl, authority.get());
    }
  }
  return push_outcome(state, SSL_set1_verify_cert_store(ssl, store.get()) == 1, "SSL_set1_verify_cert_store() failed");
}

int server_name(lua_State* state) {
  const SSL* ssl = any_tls(state);
  if (!ssl) return push_all(state, nil, "bad request");
  const char* name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
  return name ? push_all(state, name) : push_all(state, nil);
}

// Returns the address's bytes or its path, its family, and its port.
int push_endpoint(lua_State* state, const Endpoint& endpoint) {
  const IpAddress& address = endpoint.address;
  if (address.family == IpAddress::Family::unix_socket) return push_all(state, endpoint.path, "unix");
  const bool is_v4 = address.family == IpAddress::Family::v4;
  return push_all(state, bytes(address.bytes.data(), is_v4 ? 4 : 16), is_v4 ? "inet" : "inet6", endpoint.port);
}

int version(lua_State* state) {
  const SSL* ssl = any_tls(state);
  return ssl ? push_all(state, SSL_version(ssl)) : push_all(state, nil, "bad request");
}

int tls_pointer(lua_State* state) {
  if (!any_tls(state)) return push_all(state, nil, "no ssl object");
  lua_pushlightuserdata(state, any_tls(state));
  return 1;
}

int hello_extension(lua_State* state) {
  const unsigned char* start = nullptr;
  std::size_t size = 0;
  const bool is_present =
      SSL_client_hello_get0_ext(tls_in(state, {Phase::ssl_client_hello}), integer_at(state, 1), &start, &size) == 1;
  return is_present ? push_all(state, bytes(start, size)) : push_all(state, nil);
}

int hello_extension_types(lua_State* state) {
  int* types = nullptr;
  std::size_t count = 0;
  SSL_client_hello_get1_extensions_present(tls_in(state, {Phase::ssl_client_hello}), &types, &count);
  const auto owned = own<int>(types, [](int* list) { OPENSSL_free(list); });
  lua_newtable(state);
  for (int i = 0; i < static_cast<int>(count); ++i) {
    push(state, types[i]);
    lua_rawseti(state, -2, i + 1);
  }
  return 1;
}

int hello_ciphers(lua_State* state) {
  const unsigned char* start = nullptr;
  const std::size_t size = SSL_client_hello_get0_ciphers(tls_in(state, {Phase::ssl_client_hello}), &start);
  return push_all(state, bytes(start, size));
}

// Takes whether to allow TLS 1.2, and whether to allow TLS 1.3.
int set_protocols(lua_State* state) {
  SSL* ssl = tls_in(state, {Phase::ssl_client_hello});
  SSL_set_min_proto_version(ssl, lua_toboolean(state, 1) != 0 ? TLS1_2_VERSION : TLS1_3_VERSION);
  SSL_set_max_proto_version(ssl, lua_toboolean(state, 2) != 0 ? TLS1_3_VERSION : TLS1_2_VERSION);
  return push_all(state, true);
}

// Calls `use` with the first certificate of the chain that is the first argument, and with its issuer.
template <int (*use)(lua_State*, const Certificate&, const Certificate&)>
int with_issuer(lua_State* state) {
  const std::vector<Certificate> chain = der_chain_at(state, 1);
  if (chain.size() < 2) return push_all(state, nil, "no issuer certificate in chain");
  if (!ocsp::find_issuer(chain[0], {chain[1]})) return push_all(state, nil, "issuer certificate not next to leaf");
  return use(state, chain[0], chain[1]);
}

int ocsp_responder(lua_State* state, const Certificate& certificate, const Certificate& /*issuer*/) {
  const std::string url = ocsp::responder_of(certificate);
  return url.empty() ? push_all(state, nil) : push_all(state, url);
}

int ocsp_request(lua_State* state, const Certificate& certificate, const Certificate& issuer) {
  return push_all(state, ocsp::make_request(certificate, issuer));
}

int check_ocsp_response(lua_State* state, const Certificate& certificate, const Certificate& issuer) {
  const std::string failure = ocsp::check_response(text_at(state, 2), certificate, issuer).failure;
  return push_outcome(state, failure.empty(), failure);
}

int staple(lua_State* state) {
  SSL* ssl = tls_in(state, {Phase::ssl_certificate});
  const std::string_view response = text_at(state, 1);
  if (SSL_get_tlsext_status_type(ssl) != TLSEXT_STATUSTYPE_ocsp) return push_all(state, true, "no status req");
  SSL_set_tlsext_status_ocsp_resp(ssl, OPENSSL_memdup(response.data(), response.size()),
                                  static_cast<long>(response.size()));
  return push_all(state, true);
}

}  // namespace

void open_tls(lua_State* state) {
  register_functions(state,
                     {{"chain_pem_to_der", chain_pem_to_der},
                      {"key_pem_to_der", key_pem_to_der},
                      {"parse_chain", parse_chain},
                      {"parse_key", parse_key},
                      {"free_chain", free_chain},
                      {"free_key", free_key},
                      {"tls_clear_certificates", clear_certificates},
                      {"tls_set_chain", set_chain},
                      {"tls_set_key", set_key},
                      {"tls_verify_client", verify_client},
                      {"tls_server_name", server_name},
                      {"tls_version", version},
                      {"tls_pointer", tls_pointer},
                      {"server_endpoint", [](lua_State* s) { return push_endpoint(s, connection_of(s).local); }},
                      {"client_endpoint", [](lua_State* s) { return push_endpoint(s, connection_of(s).remote); }},
                      {"hello_extension", hello_extension},
                      {"hello_extension_types", hello_extension_types},
                      {"hello_ciphers", hello_ciphers},
                      {"hello_set_protocols", set_protocols},
                      {"ocsp_responder", with_issuer<ocsp_responder>},
                      {"ocsp_request", with_issuer<ocsp_request>},
                      {"ocsp_check_response", with_issuer<check_ocsp_response>},
                      {"ocsp_staple", staple}});
}

}  // namespace sluice::features::lua
