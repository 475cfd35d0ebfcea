#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "features/cache/cacheability.hpp"
#include "features/cache/entry.hpp"
#include "sluice/base/descriptor.hpp"

namespace sluice::features::cache {

// A cache file (format 1) holds a large body if there is one, the serialised entry, and then a summary. The summary
// comes last, so that a body can be written as it arrives, and a file that was cut short is recognised.

using Digest = std::array<char, 16>;

// The first 16 bytes of a longer digest.
Digest to_digest(std::string_view bytes);

// The beginning of a key, which is all that a purge by prefix can go by.
struct KeyStart {
  static constexpr std::size_t longest = 200;

  bool operator==(const KeyStart&) const = default;
  bool may_match(std::string_view prefix) const {
    return text.starts_with(prefix) || (!is_whole && prefix.starts_with(text));
  }

  std::string text;
  bool is_whole = true;
};

// What the index must know about a file. Times are milliseconds of Unix time.
struct FileSummary {
  bool operator==(const FileSummary&) const = default;

  Digest key{};
  Digest scope{};
  Digest variant{};
  std::string vary;
  KeyStart start;
  Sharing sharing = Sharing::anonymous;
  bool forbids_stale = false;
  std::int64_t generated_at = 0;
  std::int64_t fresh_until = 0;
  std::int64_t stale_until = 0;
  std::uint64_t body_bytes = 0;  // This many bytes come before the entry.
  std::uint32_t entry_bytes = 0;
};

std::uint64_t file_size(const FileSummary& summary);

// The bytes that follow the entry in a file.
std::string serialise(const FileSummary& summary);

inline constexpr std::size_t longest_summary = 2048;

// Parses the summary at the end of `tail`. The result is absent if it is damaged or of another format.
std::optional<FileSummary> parse_summary(std::string_view tail);

struct OpenEntry {
  std::shared_ptr<const Entry> entry;
  Descriptor file;
};

// Reads the entry of a file that should have this summary. The result is absent if the file is missing, is another or
// is damaged, and without `may_wait` also if reading would wait for the disk.
std::optional<OpenEntry> read_entry_file(const std::string& path, const FileSummary& summary, bool may_wait);

// Reads the summary of any file, and may wait for the disk.
std::optional<FileSummary> read_summary(const Descriptor& file);

}  // namespace sluice::features::cache
