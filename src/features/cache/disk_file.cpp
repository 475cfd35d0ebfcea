#include "features/cache/disk_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "sluice/base/crypto.hpp"
#include "sluice/net/file.hpp"

namespace sluice::features::cache {
namespace {

constexpr std::array<char, 8> format_mark{'s', 'l', 'u', 'i', 'c', 'e', ' ', '1'};

// The fixed part of a summary, in the machine's byte order. It follows the Vary list and the key's start.
struct Footer {
  Digest key;
  Digest scope;
  Digest variant;
  std::int64_t generated_at;
  std::int64_t fresh_until;
  std::int64_t stale_until;
  std::uint64_t body_bytes;
  std::uint32_t entry_bytes;
  std::uint16_t vary_bytes;
  std::uint16_t start_bytes;
  std::uint16_t sharing;
  std::uint8_t forbids_stale;
  std::uint8_t start_is_whole;
  std::uint32_t checksum;  // This is the CRC-32 of the summary up to here.
  std::array<char, 8> mark;
};
static_assert(std::has_unique_object_representations_v<Footer>);
static_assert(sizeof(Footer) + longest_vary + KeyStart::longest <= longest_summary);

constexpr std::size_t unchecked_bytes = sizeof(Footer) - offsetof(Footer, checksum);

std::uint32_t checksum_of(std::string_view summary) {
  return crc32(summary.substr(0, summary.size() - unchecked_bytes));
}

}  // namespace

Digest to_digest(std::string_view bytes) {
  Digest digest{};
  bytes.copy(digest.data(), digest.size());
  return digest;
}

std::uint64_t file_size(const FileSummary& summary) {
  return summary.body_bytes + summary.entry_bytes + summary.vary.size() + summary.start.text.size() + sizeof(Footer);
}

std::string serialise(const FileSummary& summary) {
  const Footer footer{summary.key,
                      summary.scope,
                      summary.variant,
                      summary.generated_at,
                      summary.fresh_until,
                      summary.stale_until,
                      summary.body_bytes,
                      summary.entry_bytes,
                      static_cast<std::uint16_t>(summary.vary.size()),
                      static_cast<std::uint16_t>(summary.start.text.size()),
                      static_cast<std::uint16_t>(summary.sharing),
                      summary.forbids_stale,
                      summary.start.is_whole,
                      0,
                      format_mark};
  std::string text = summary.vary + summary.start.text;
  text.append(reinterpret_cast<const char*>(&footer), sizeof footer);
  const std::uint32_t checksum = checksum_of(text);
  std::memcpy(text.data() + text.size() - unchecked_bytes, &checksum, sizeof checksum);
  return text;
}

std::optional<FileSummary> parse_summary(std::string_view tail) {
  Footer footer{};
  if (tail.size() < sizeof footer) return std::nullopt;
  std::memcpy(&footer, tail.data() + tail.size() - sizeof footer, sizeof footer);
  const std::size_t size = sizeof footer + footer.vary_bytes + footer.start_bytes;
  if (footer.mark != format_mark || size > tail.size()) return std::nullopt;
  tail.remove_prefix(tail.size() - size);
  if (footer.checksum != checksum_of(tail)) return std::nullopt;
  return FileSummary{footer.key,
                     footer.scope,
                     footer.variant,
                     std::string{tail.substr(0, footer.vary_bytes)},
                     {std::string{tail.substr(footer.vary_bytes, footer.start_bytes)}, footer.start_is_whole != 0},
                     static_cast<Sharing>(footer.sharing),
                     footer.forbids_stale != 0,
                     footer.generated_at,
                     footer.fresh_until,
                     footer.stale_until,
                     footer.body_bytes,
                     footer.entry_bytes};
}

std::optional<OpenEntry> read_entry_file(const std::string& path, const FileSummary& summary, bool may_wait) {
  constexpr int flags = O_RDONLY | O_CLOEXEC;
  Descriptor file =
      may_wait ? Descriptor{::open(path.c_str(), flags)} : open_cached(AT_FDCWD, path.c_str(), flags, true);
  if (!file) return std::nullopt;
  std::string tail(file_size(summary) - summary.body_bytes, '\0');
  const ssize_t count = may_wait ? ::pread(file.get(), tail.data(), tail.size(), static_cast<off_t>(summary.body_bytes))
                                 : read_cached(file.get(), tail, summary.body_bytes);
  if (count != std::ssize(tail) || parse_summary(tail) != summary) return std::nullopt;
  std::shared_ptr<const Entry> entry = Entry::read(std::string_view{tail}.substr(0, summary.entry_bytes));
  if (!entry) return std::nullopt;
  return OpenEntry{std::move(entry), std::move(file)};
}

std::optional<FileSummary> read_summary(const Descriptor& file) {
  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  std::string tail(std::clamp<off_t>(size, 0, longest_summary), '\0');
  if (::pread(file.get(), tail.data(), tail.size(), size - std::ssize(tail)) != std::ssize(tail)) return std::nullopt;
  std::optional<FileSummary> summary = parse_summary(tail);
  return summary && file_size(*summary) == static_cast<std::uint64_t>(size) ? summary : std::nullopt;
}

}  // namespace sluice::features::cache
