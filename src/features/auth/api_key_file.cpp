#include "features/auth/api_key_file.hpp"

#include <algorithm>
#include <stdexcept>
#include <vector>

#include <fmt/core.h>

#include "sluice/base/crypto.hpp"

namespace sluice::features::auth {
namespace {

constexpr std::size_t digest_size = 64;
constexpr std::string_view separators = " \t\r,;:=|\"'*";

std::string_view without_separators(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(separators), text.size()));
  return text.substr(0, text.find_last_not_of(separators) + 1);
}

bool is_digest(std::string_view word) {
  return word.size() == digest_size && word.find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos;
}

struct Entry {
  std::string_view name;
  std::string_view digest;
};

Entry split(std::string_view line) {
  // sha256sum prints "-" as the name of standard input.
  if (line.ends_with(" -")) line = without_separators(line.substr(0, line.size() - 2));
  const std::string_view last = line.substr(line.find_last_of(separators) + 1);
  if (is_digest(last)) return {without_separators(line.substr(0, line.size() - digest_size)), last};
  const std::string_view first = line.substr(0, line.find_first_of(separators));
  if (is_digest(first)) return {without_separators(line.substr(digest_size)), first};
  return {};
}

bool is_column_header(std::string_view line) {
  const std::string lowered = lower_case(line);
  const auto has = [&lowered](std::string_view word) { return lowered.find(word) != std::string::npos; };
  return has("name") && (has("sha") || has("hash") || has("digest"));
}

}  // namespace

NamesByDigest parse_key_file(std::string_view text) {
  const std::string empty_key_digest = to_hex(sha256(""));
  NamesByDigest names;
  // An error above the first key is dropped if a column header follows, because that line was a title.
  std::string first_error;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view raw = take_until(text, '\n');
    const std::string_view line = without_separators(raw.substr(0, raw.find(" #")));
    if (line.empty() || line.starts_with('#')) continue;
    const Entry entry = split(line);
    const auto about = [number](std::string_view problem) { return fmt::format("line {} {}", number, problem); };
    if (entry.digest.empty()) {
      if (first_error.empty())
        first_error = about("needs a name and the key's SHA-256, which is 64 hexadecimal digits");
      if (names.empty() && is_column_header(line)) first_error.clear();
      continue;
    }
    if (!first_error.empty()) break;
    const std::string digest = lower_case(entry.digest);
    if (entry.name.empty()) throw std::runtime_error{about("has no name")};
    if (digest == empty_key_digest) throw std::runtime_error{about("holds the SHA-256 of an empty key")};
    if (names.try_emplace(digest, entry.name).first->second != entry.name) {
      throw std::runtime_error{about("gives a key that an earlier line gives to another name")};
    }
  }
  if (!first_error.empty()) throw std::runtime_error{first_error};
  return names;
}

}  // namespace sluice::features::auth
