#pragma once

#include "sluice/pipeline/exchange.hpp"

// A gRPC client reads an error from grpc-status, and not from the HTTP status or the body.
namespace sluice {

bool is_grpc(const Request& request);

// Adds grpc-status and grpc-message for an error of the gateway's own.
void add_grpc_status(Headers& fields, const Error& error, Arena& arena);

}  // namespace sluice
