#include "redis/append_only_files.hpp"

#include <algorithm>
#include <fstream>
#include <set>
#include <tuple>

#include <fmt/core.h>

#include "sluice/base/text.hpp"

namespace sluice::redis {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view manifest_name = "appendonly.aof.manifest";

// One append-only file, such as "appendonly.aof.3.base.rdb" or "appendonly.aof.3.incr.aof".
struct Part {
  auto operator<=>(const Part&) const = default;

  std::string kind;
  std::int64_t sequence;
  std::string name;
};

std::set<Part> parts_in(const fs::path& data) {
  constexpr std::string_view start = "appendonly.aof.";
  std::set<Part> parts;
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator{append_only_folder(data), ignored}) {
    const std::string name = file.path().filename();
    std::string_view rest = std::string_view{name}.substr(name.starts_with(start) ? start.size() : 0);
    const std::optional<std::int64_t> sequence = parse_integer(take_until(rest, '.'));
    if (sequence) parts.insert({std::string{take_until(rest, '.')}, *sequence, name});
  }
  return parts;
}

bool file_contains(const fs::path& path, std::string_view text) {
  std::ifstream file{path, std::ios::binary};
  std::string window(1024 * 1024, '\0');
  for (std::size_t kept = 0; file; kept = text.size()) {
    file.read(window.data() + kept, static_cast<std::streamsize>(window.size() - kept));
    const std::string_view read{window.data(), kept + static_cast<std::size_t>(file.gcount())};
    if (read.find(text) != std::string_view::npos) return true;
    std::copy(window.end() - std::ssize(text), window.end(), window.begin());
  }
  return false;
}

fs::path stop_record(const fs::path& data) { return append_only_folder(data) / "clean-stop"; }

std::optional<std::string> advice_on_lost_end(const fs::path& data) {
  std::string name;
  std::uintmax_t size = 0;
  std::ifstream{stop_record(data)} >> name >> size;
  std::error_code ignored;
  const fs::path file = append_only_folder(data) / name;
  if (size == 0 || fs::file_size(file, ignored) >= size) return std::nullopt;
  return fmt::format(
      R"("{}" is shorter than the {} bytes that it had when Redis stopped. Restore it from a backup, or )"
      R"(delete "{}" to go on without its end)",
      file.string(), size, stop_record(data).string());
}

}  // namespace

void record_clean_stop(const fs::path& data) {
  const std::set<Part> parts = parts_in(data);
  if (parts.empty()) return;
  const std::string& newest = parts.rbegin()->name;
  std::error_code unreadable;
  const std::uintmax_t size = fs::file_size(append_only_folder(data) / newest, unreadable);
  if (!unreadable) std::ofstream{stop_record(data)} << newest << ' ' << size << '\n';
}

bool stopped_cleanly(const fs::path& data) {
  std::error_code unreadable;
  return fs::exists(stop_record(data), unreadable);
}

void forget_clean_stop(const fs::path& data) {
  std::error_code ignored;
  fs::remove(stop_record(data), ignored);
}

fs::path append_only_folder(const fs::path& data) { return data / "appendonlydir"; }

std::optional<std::string> advice_on_loss(const fs::path& data) {
  const fs::path manifest = append_only_folder(data) / manifest_name;
  std::error_code unreadable;
  if (fs::exists(manifest, unreadable)) return advice_on_lost_end(data);
  std::string lines;
  for (const Part& part : parts_in(data)) {
    lines += fmt::format(R"({}"file {} seq {} type {}")", lines.empty() ? "" : ", ", part.name, part.sequence,
                         part.kind.substr(0, 1));
  }
  if (lines.empty()) return std::nullopt;
  return fmt::format(R"("{}" is missing. To repair it, restore it from a backup, or write it with the lines {})",
                     manifest.string(), lines);
}

std::string advice_on_damage(const fs::path& data) {
  return fmt::format(
      R"(If its file is damaged, copy "{}", and repair it with "redis-check-aof --fix {}", which says what it would )"
      "discard and asks first. Sluice keeps trying to start it.",
      append_only_folder(data).string(), (append_only_folder(data) / manifest_name).string());
}

bool append_only_files_contain(const fs::path& data, std::string_view text) {
  return std::ranges::any_of(
      parts_in(data), [&](const Part& part) { return file_contains(append_only_folder(data) / part.name, text); });
}

}  // namespace sluice::redis
