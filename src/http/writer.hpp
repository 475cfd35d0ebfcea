#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sluice/http/message.hpp"

namespace sluice {

struct ReplyFraming {
  std::optional<std::uint64_t> content_length;
  bool chunked = false;
  bool keep_alive = false;
  std::int64_t advertised_timeout_seconds = 0;
};

void append_response_head(std::string& out, const Response& response, const ReplyFraming& framing);
void append_interim_head(std::string& out, const Response& head);

}  // namespace sluice
