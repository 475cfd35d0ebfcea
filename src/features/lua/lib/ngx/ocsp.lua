local native = ...

return {
  version = "0.1.25",
  get_ocsp_responder_from_der_chain = native.ocsp_responder,
  create_ocsp_request = native.ocsp_request,
  validate_ocsp_response = function(response, chain) return native.ocsp_check_response(chain, response) end,
  set_ocsp_status_resp = native.ocsp_staple,
}
