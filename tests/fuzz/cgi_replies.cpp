// A FastCGI reply reads the same however it is split, and its head holds only valid fields.

#include <utility>

#include "features/fastcgi/codec.hpp"
#include "fuzz.hpp"
#include "sluice/upstream/cgi.hpp"

namespace sluice {
namespace {

// Gives nothing unless the reply is whole.
std::optional<std::string> transcript(std::string_view bytes, std::size_t piece_size) {
  const std::unique_ptr<upstream::Codec> codec = features::fastcgi::make_codec();
  codec->begin_request({}, false);
  Arena arena;
  Response head;
  std::string input;
  std::string text;
  bool has_head = false;
  for (std::size_t at = 0; at < bytes.size(); at += piece_size) {
    input += bytes.substr(at, piece_size);
    while (true) {
      const Parsed parsed = has_head ? codec->decode_body(input) : codec->decode_head(input, 1024, arena, head);
      if (parsed.error) return std::nullopt;
      require(parsed.consumed <= input.size());
      text += parsed.data;
      input.erase(0, parsed.consumed);
      if (!parsed.complete) break;
      if (std::exchange(has_head, true)) return std::to_string(head.status) + text;
      for (const Field& field : head.headers) {
        require(is_field_name(field.name) && field.value.find_first_of("\r\n") == std::string_view::npos);
        text.append(field.name).append(field.value);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

void try_input(std::string_view input) {
  // A fault after the body's stated end is seen only if it arrives in the same piece.
  if (const std::optional<std::string> whole = transcript(input, input.size()))
    require(whole == transcript(input, 1 + input.size() % 7));
  Arena arena;
  Response head;
  require(upstream::CgiReplyParser{}.parse_head(input, false, 1024, arena, head).consumed <= input.size());
}

}  // namespace sluice
