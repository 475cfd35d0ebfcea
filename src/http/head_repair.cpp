#include "http/head_repair.hpp"

#include <algorithm>

#include "sluice/http/codec.hpp"

namespace sluice {
namespace {

std::string_view take_line(std::string_view& rest) {
  std::string_view line = take_until(rest, '\n');
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

void append_status_line(std::string& out, std::string_view line) {
  const std::string_view version = take_until(line, ' ');
  line = trim(line);
  const std::size_t digits = std::min(line.find_first_not_of("0123456789"), line.size());
  out.append(version).append(" ").append(line.substr(0, digits));
  // IIS adds a sub-status, as in "403.1".
  const std::string_view rest = line.substr(digits);
  if (!rest.empty() && rest[0] != ' ' && rest[0] != '.') out += rest[0];
  out += ' ';
  const std::string_view reason = trim(rest.substr(std::min(rest.find(' '), rest.size())));
  if (unsafe_in::header.find_in(reason) == reason.size()) out += reason;
  out += "\r\n";
}

// With a blank or a control byte in its name, or a NUL or CR anywhere, a line might be read as another field elsewhere.
bool is_ambiguous(std::string_view line) {
  const std::string_view name = line.substr(0, line.find(':'));
  return unsafe_in::target.find_in(name) != name.size() ||
         line.find_first_of(std::string_view{"\0\r", 2}) != std::string_view::npos;
}

}  // namespace

std::string with_crlf(std::string_view head) {
  std::string repaired;
  while (!head.empty()) repaired.append(take_line(head)).append("\r\n");
  return repaired;
}

std::string repaired_reply_head(std::string_view head) {
  std::string repaired;
  append_status_line(repaired, take_line(head));
  for (std::string_view line = take_line(head); !line.empty(); line = take_line(head)) {
    if (is_ambiguous(line)) {
      repaired.append(line).append("\r\n");  // Beast refuses this line.
    } else if (const std::size_t colon = line.find(':'); colon != line.npos && is_field_name(line.substr(0, colon))) {
      append_field(repaired, line.substr(0, colon), trim(line.substr(colon + 1)));
    }
  }
  return repaired + "\r\n";
}

void read_trailers(std::string_view lines, Arena& arena, Headers& trailers) {
  const HopByHop hop_by_hop{Headers{}};
  for (std::string_view rest = arena.keep(lines); !rest.empty();) {
    std::string_view line = take_line(rest);
    if (line.find(':') == std::string_view::npos) continue;
    const std::string_view name = take_until(line, ':');
    if (is_field_name(name) && !hop_by_hop.contains(name)) trailers.add(name, trim(line));
  }
}

}  // namespace sluice
