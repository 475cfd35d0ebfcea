#pragma once

#include "features/compression/settings.hpp"
#include "sluice/http/message.hpp"

// Decides which replies are compressed, and for which clients. It does no I/O.
namespace sluice::features::compression {

struct Choice {
  const CodingSettings* coding = nullptr;  // It is null if this client gets the reply as it is.
  bool varies = false;                     // Some other client would get it compressed.
};

Choice choose_coding(const Settings& settings, const Request& request, const Response& response);

// How much this client wants the coding, from 0 to 1000, once the gzip directives have had their say.
int acceptance(const Coding& coding, const Settings& settings, const Request& request, const Response& response);

}  // namespace sluice::features::compression
