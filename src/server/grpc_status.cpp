#include "server/grpc_status.hpp"

namespace sluice {
namespace {

enum class GrpcStatus {
  cancelled = 1,
  invalid_argument = 3,
  deadline_exceeded = 4,
  permission_denied = 7,
  resource_exhausted = 8,
  failed_precondition = 9,
  aborted = 10,
  unimplemented = 12,
  internal = 13,
  unavailable = 14,
  unauthenticated = 16,
};

GrpcStatus status_of(const Error& error) {
  using enum GrpcStatus;
  // A limit may be configured to refuse with any HTTP status.
  if (error.label == "rate_limited") return resource_exhausted;
  switch (error.status) {
    case 401: return unauthenticated;
    case 403: return permission_denied;
    case 404:
    case 405:
    case 501: return unimplemented;
    case 408:
    case 504: return deadline_exceeded;
    case 409: return aborted;
    case 410:
    case 412: return failed_precondition;
    case 413:
    case 429:
    case 507: return resource_exhausted;
    case 499: return cancelled;
    case 421:
    case 502:
    case 503: return unavailable;
    default: return error.status < 500 ? invalid_argument : internal;
  }
}

}  // namespace

bool is_grpc(const Request& request) {
  std::string_view type = request.headers.find("Content-Type").value_or("");
  type = trim(take_until(type, ';'));
  return equals_ignoring_case(take_until(type, '+'), "application/grpc");
}

void add_grpc_status(Headers& fields, const Error& error, Arena& arena) {
  static constexpr ByteSet unsafe_in_message = unsafe_in::header.with("%\t").with_range(128, 255);
  std::string message;
  append_percent_encoded(message, error.message, unsafe_in_message);
  fields.set("grpc-status", arena.keep_integer(static_cast<int>(status_of(error))));
  fields.set("grpc-message", arena.keep(message));
}

}  // namespace sluice
