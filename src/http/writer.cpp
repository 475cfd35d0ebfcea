#include "http/writer.hpp"

#include <algorithm>
#include <ctime>
#include <utility>

#include <fmt/core.h>

#include "sluice/http_date.hpp"
#include "sluice/text.hpp"
#include "sluice/wire.hpp"

namespace sluice {
namespace {

// Below this size a copy costs less than a gathering write.
constexpr std::size_t largest_copied_piece = 8 * 1024;

std::string_view date_line() {
  thread_local std::time_t written_at = 0;
  thread_local std::string line;
  const std::time_t now = std::time(nullptr);
  if (now != std::exchange(written_at, now)) line = "Date: " + http_date(now) + "\r\n";
  return line;
}

}  // namespace

void append_field(std::string& out, std::string_view name, std::string_view value) {
  if (unsafe_in::header.find_in(value) != value.size()) {
    std::string encoded;
    append_percent_encoded(encoded, value, unsafe_in::header);
    return append_field(out, name, encoded);
  }
  const std::size_t start = out.size();
  out.resize(start + name.size() + value.size() + 4);
  char* end = std::ranges::copy(name, out.data() + start).out;
  end = std::copy_n(": ", 2, end);
  end = std::ranges::copy(value, end).out;
  std::copy_n("\r\n", 2, end);
}

void append_response_head(std::string& out, const Response& response, const ReplyFraming& framing) {
  out += "HTTP/1.1 ";
  append_integer(out, response.status);
  out += ' ';
  out += response.reason.empty() ? reason_phrase(response.status) : response.reason;
  out += response.headers.find("Server") ? "\r\n" : "\r\nServer: sluice\r\n";
  if (!response.headers.find("Date")) out += date_line();
  for (const Field& field : response.headers) append_field(out, field.name, field.value);
  if (framing.content_length) {
    out += "Content-Length: ";
    append_integer(out, static_cast<std::int64_t>(*framing.content_length));
    out += "\r\n";
  } else if (framing.chunked) {
    out += "Transfer-Encoding: chunked\r\n";
  }
  if (framing.keep_alive && framing.advertised_timeout_seconds > 0) {
    out += fmt::format("Keep-Alive: timeout={}\r\n", framing.advertised_timeout_seconds);
  }
  if (response.status == 101) {
    out += "Connection: upgrade\r\n\r\n";
    return;
  }
  out += framing.keep_alive ? "Connection: keep-alive\r\n\r\n" : "Connection: close\r\n\r\n";
}

std::string_view BodyFramer::frame(std::string& out, std::string_view piece, bool last) {
  if (std::exchange(owes_line_end_, false)) out += "\r\n";
  const bool is_chunk = chunked_ && !piece.empty();
  if (is_chunk) {
    char digits[16];
    out.append(digits, std::to_chars(digits, digits + sizeof digits, piece.size(), 16).ptr);
    out += "\r\n";
  }
  if (piece.size() > largest_copied_piece && !(chunked_ && last)) {
    owes_line_end_ = is_chunk;
    return piece;
  }
  out += piece;
  if (is_chunk) out += "\r\n";
  if (chunked_ && last) out += "0\r\n\r\n";
  return {};
}

}  // namespace sluice
