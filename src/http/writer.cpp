#include "http/writer.hpp"

#include <algorithm>
#include <cstring>
#include <ctime>
#include <utility>

#include <fmt/core.h>

#include "sluice/base/text.hpp"
#include "sluice/http/codec.hpp"
#include "sluice/http/date.hpp"

namespace sluice {
namespace {

// Below this size a copy costs less than a gathering write.
constexpr std::size_t largest_copied_piece = 8 * 1024;

constexpr std::string_view server_line = "Server: sluice\r\n";

std::string_view server_and_date_lines() {
  thread_local std::time_t written_at = 0;
  thread_local std::string line;
  const std::time_t now = std::time(nullptr);
  if (now != std::exchange(written_at, now)) line = fmt::format("{}Date: {}\r\n", server_line, http_date(now));
  return line;
}

// This tests eight bytes at a time. A tab counts as a control byte, although it needs no encoding.
bool has_control_byte(std::string_view text) {
  constexpr std::uint64_t ones = 0x0101'0101'0101'0101;
  std::uint64_t word = 0;
  if (text.size() < sizeof word) return unsafe_in::header.find_in(text) != text.size();
  const auto is_below = [](std::uint64_t bytes, int bound) { return (bytes - ones * bound) & ~bytes & ones * 0x80; };
  std::uint64_t found = 0;
  for (std::size_t at = 0; at < text.size(); at += sizeof word) {
    std::memcpy(&word, text.data() + std::min(at, text.size() - sizeof word), sizeof word);
    found |= is_below(word, ' ') | is_below(word ^ (ones * 0x7f), 1);
  }
  return found != 0;
}

std::size_t size_of(const Field& field) { return field.name.size() + field.value.size() + 4; }

char* write_field(char* end, const Field& field) {
  end += field.name.copy(end, field.name.size());
  end = std::copy_n(": ", 2, end);
  end += field.value.copy(end, field.value.size());
  return std::copy_n("\r\n", 2, end);
}

// Grows the text once, unless a value has to be encoded.
void append_fields(std::string& out, const Headers& fields) {
  std::size_t size = 0;
  bool are_plain = true;
  for (const Field& field : fields) {
    size += size_of(field);
    are_plain &= !has_control_byte(field.value);
  }
  if (!are_plain) {
    for (const Field& field : fields) append_field(out, field.name, field.value);
    return;
  }
  out.resize(out.size() + size);
  char* end = out.data() + out.size() - size;
  for (const Field& field : fields) end = write_field(end, field);
}

}  // namespace

void append_field(std::string& out, std::string_view name, std::string_view value) {
  if (has_control_byte(value)) {
    append_percent_encoded(out.append(name).append(": "), value, unsafe_in::header);
    out += "\r\n";
    return;
  }
  const std::size_t start = out.size();
  out.resize(start + size_of({name, value}));
  write_field(out.data() + start, {name, value});
}

std::string_view safe_field_value(std::string_view value, Arena& arena) {
  if (!has_control_byte(value)) return value;
  std::string encoded;
  append_percent_encoded(encoded, value, unsafe_in::header);
  return arena.keep(encoded);
}

std::string_view current_http_date() {
  constexpr std::size_t start = server_line.size() + std::string_view{"Date: "}.size();
  const std::string_view lines = server_and_date_lines();
  return lines.substr(start, lines.size() - start - 2);
}

void append_response_head(std::string& out, const Response& response, const ReplyFraming& framing) {
  if (response.status == 200 && (response.reason.empty() || response.reason == "OK")) {
    out += "HTTP/1.1 200 OK\r\n";
  } else {
    out += "HTTP/1.1 ";
    append_integer(out, response.status);
    out.append(" ").append(response.reason.empty() ? reason_phrase(response.status) : response.reason).append("\r\n");
  }
  const std::string_view own_fields = server_and_date_lines();
  const bool has_server = response.omits_server || response.headers.find("Server").has_value();
  const bool has_date = response.headers.find("Date").has_value();
  out += own_fields.substr(0, has_date ? server_line.size() : own_fields.size())
             .substr(has_server ? server_line.size() : 0);
  append_fields(out, response.headers);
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

void append_interim_head(std::string& out, const Response& head) {
  out +=
      fmt::format("HTTP/1.1 {} {}\r\n", head.status, head.status == 103 ? "Early Hints" : reason_phrase(head.status));
  append_fields(out, head.headers);
  out += "\r\n";
}

void BodyFramer::begin_piece(std::string& out, std::uint64_t size) {
  if (std::exchange(owes_line_end_, size > 0 && chunked_)) out += "\r\n";
  if (!owes_line_end_) return;
  char digits[16];
  out.append(digits, std::to_chars(digits, digits + sizeof digits, size, 16).ptr);
  out += "\r\n";
}

std::string_view BodyFramer::frame(std::string& out, std::string_view piece, bool last, const Headers* trailers) {
  if (chunked_) begin_piece(out, piece.size());
  if (piece.size() > largest_copied_piece && !(chunked_ && last)) return piece;
  out += piece;
  if (!chunked_) return {};
  if (std::exchange(owes_line_end_, false)) out += "\r\n";
  if (!last) return {};
  out += "0\r\n";
  if (trailers) append_fields(out, *trailers);
  out += "\r\n";
  return {};
}

}  // namespace sluice
