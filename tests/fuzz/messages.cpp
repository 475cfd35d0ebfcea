// A stream of requests, or of replies, reads the same however it is split.

#include <utility>

#include <fmt/format.h>

#include "fuzz.hpp"
#include "sluice/base/buffer.hpp"
#include "sluice/http/codec.hpp"

namespace sluice {
namespace {

std::string describe(const Headers& fields) {
  std::string text;
  for (const Field& field : fields) {
    require(is_field_name(field.name) && field.value.find_first_of("\r\n") == std::string_view::npos);
    text += fmt::format("{}={}|", field.name, field.value);
  }
  return text;
}

// Its whole messages.
std::string transcript(std::string_view bytes, std::size_t piece_size, bool are_requests) {
  MessageParser parser;
  Arena arena;
  Buffer input;
  Request request;
  Response response;
  std::string whole;
  std::string partial;
  for (bool in_body = false; !bytes.empty();) {
    const std::size_t size = bytes.copy(input.prepare(piece_size).data(), piece_size);
    input.commit(size);
    bytes.remove_prefix(size);
    while (true) {
      const Parsed parsed = in_body        ? parser.parse_body(input.bytes())
                            : are_requests ? parser.parse_request_head(input.text(), {}, arena, request = {})
                                           : parser.parse_response_head(input.text(), false, arena, response = {});
      if (parsed.error) return whole;
      input.consume(parsed.consumed);
      partial += parsed.data;
      if (!parsed.complete) break;
      if (std::exchange(in_body, !in_body)) {
        whole += std::exchange(partial, {});
      } else {
        partial = fmt::format("{}|{}|{}", request.line, response.status,
                              describe(are_requests ? request.headers : response.headers));
      }
    }
  }
  return whole;
}

}  // namespace

void try_input(std::string_view input) {
  const bool are_requests = !input.starts_with("HTTP");
  require(transcript(input, input.size(), are_requests) == transcript(input, 1 + input.size() % 7, are_requests));
}

}  // namespace sluice
