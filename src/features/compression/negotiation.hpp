#pragma once

#include "features/compression/settings.hpp"
#include "sluice/http/message.hpp"

// Decides which replies are compressed, and for which clients. It does no I/O.
namespace sluice::features::compression {

struct Choice {
  const CodingSettings* coding = nullptr;  // The coding is null if this client gets the reply uncompressed.
  bool varies = false;                     // Some other client would get the reply compressed.
};

Choice choose_coding(const Settings& settings, const Request& request, const Response& response);

// The client's preference for the coding, from 0 to 1000, after the gzip directives have been applied.
int acceptance(const Coding& coding, const Settings& settings, const Request& request, const Response& response);

}  // namespace sluice::features::compression
