#include "sluice/net/ocsp.hpp"

#include <algorithm>

#include <openssl/ocsp.h>

namespace sluice::ocsp {
namespace {

constexpr long allowed_clock_skew_seconds = 300;
constexpr Duration lifetime_without_next_update = std::chrono::hours{2};

bool is_vouched_for(OCSP_BASICRESP* response, const Certificate& issuer) {
  const auto store = own(X509_STORE_new(), X509_STORE_free);
  const auto signers = own<STACK_OF(X509)>(sk_X509_new_null(), [](STACK_OF(X509) * stack) { sk_X509_free(stack); });
  X509_STORE_add_cert(store.get(), issuer.get());
  X509_STORE_set_flags(store.get(), X509_V_FLAG_PARTIAL_CHAIN);
  sk_X509_push(signers.get(), issuer.get());
  return OCSP_basic_verify(response, signers.get(), store.get(), OCSP_TRUSTOTHER) == 1;
}

}  // namespace

Certificate find_issuer(const Certificate& certificate, const std::vector<Certificate>& candidates) {
  const auto found = std::ranges::find_if(
      candidates, [&](const Certificate& one) { return X509_check_issued(one.get(), certificate.get()) == X509_V_OK; });
  return found == candidates.end() ? nullptr : *found;
}

std::string responder_of(const Certificate& certificate) {
  const auto urls = own(X509_get1_ocsp(certificate.get()), X509_email_free);
  return sk_OPENSSL_STRING_num(urls.get()) > 0 ? sk_OPENSSL_STRING_value(urls.get(), 0) : "";
}

std::string make_request(const Certificate& certificate, const Certificate& issuer) {
  const auto request = own(OCSP_REQUEST_new(), OCSP_REQUEST_free);
  OCSP_request_add0_id(request.get(), OCSP_cert_to_id(nullptr, certificate.get(), issuer.get()));
  return to_der(request.get(), i2d_OCSP_REQUEST);
}

CheckedResponse check_response(std::string_view response, const Certificate& certificate, const Certificate& issuer) {
  const ErrorQueueGuard guard;
  const auto* start = reinterpret_cast<const unsigned char*>(response.data());
  const auto whole = own(d2i_OCSP_RESPONSE(nullptr, &start, static_cast<long>(response.size())), OCSP_RESPONSE_free);
  if (!whole) return {"this is no OCSP response"};
  const auto basic = own(OCSP_response_get1_basic(whole.get()), OCSP_BASICRESP_free);
  if (!basic) return {std::string{"the responder says "} + OCSP_response_status_str(OCSP_response_status(whole.get()))};
  if (!is_vouched_for(basic.get(), issuer)) return {"the certificate's issuer does not vouch for the response"};

  const auto id = own(OCSP_cert_to_id(nullptr, certificate.get(), issuer.get()), OCSP_CERTID_free);
  int status = 0;
  ASN1_GENERALIZEDTIME* this_update = nullptr;
  ASN1_GENERALIZEDTIME* next_update = nullptr;
  if (OCSP_resp_find_status(basic.get(), id.get(), &status, nullptr, nullptr, &this_update, &next_update) != 1)
    return {"the response is about another certificate"};
  if (status != V_OCSP_CERTSTATUS_GOOD)
    return {std::string{"the certificate's status is "} + OCSP_cert_status_str(status),
            status == V_OCSP_CERTSTATUS_REVOKED};
  if (OCSP_check_validity(this_update, next_update, allowed_clock_skew_seconds, -1) != 1)
    return {"the response is out of date"};
  int days = 0;
  int seconds = 0;
  if (!next_update || ASN1_TIME_diff(&days, &seconds, nullptr, next_update) != 1)
    return {.valid_for = lifetime_without_next_update};
  return {.valid_for = std::min<Duration>(std::chrono::days{days} + std::chrono::seconds{seconds}, forever)};
}

}  // namespace sluice::ocsp
