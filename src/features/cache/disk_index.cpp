#include "features/cache/disk_index.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "features/cache/key_names.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::cache {
namespace {

constexpr std::size_t most_variants = 256;
constexpr std::size_t most_remembered_keys = 100'000;
constexpr std::size_t most_remembered_prefixes = 1000;

std::string_view text_of(const Digest& digest) { return {digest.data(), digest.size()}; }

// A file takes whole blocks of the disk.
std::uint64_t space_of(const FileSummary& summary) {
  constexpr std::uint64_t block = 4096;
  return (file_size(summary) + block - 1) / block * block;
}

// The variants of one scope all have the same Vary.
bool conflict(const FileSummary& a, const FileSummary& b) {
  return a.variant == b.variant || (a.scope == b.scope && a.vary != b.vary);
}

}  // namespace

std::string DiskIndex::File::name_of(const Digest& key, const Digest* later_variant) {
  return to_hex(text_of(key)) + (later_variant ? '.' + to_hex(text_of(*later_variant)) : "");
}

DiskIndex::Query::Query(const LookupRequest& wanted)
    : lookup(wanted),
      key(key_of(wanted.name)),
      scope(to_digest(sha256(wanted.scope))),
      // The name is part of it, because two names with one MD5 can be made on purpose.
      variant(to_digest(sha256(fmt::format("{} {}{}{}\n{}", wanted.name.size(), wanted.name, text_of(scope),
                                           wanted.vary, wanted.variant)))) {}

Digest DiskIndex::key_of(std::string_view name) { return to_digest(md5(name)); }

KeyStart DiskIndex::start_of(const LookupRequest& lookup) {
  const bool is_secret = lookup.name.starts_with(digest_mark);
  const std::string& known = is_secret ? lookup.public_prefix : lookup.name;
  return {known.substr(0, KeyStart::longest), !is_secret && known.size() <= KeyStart::longest};
}

void DiskIndex::set_limits(const DiskLimits& limits) {
  const std::lock_guard lock{mutex_};
  limits_ = limits;
}

DiskLimits DiskIndex::limits() const {
  const std::lock_guard lock{mutex_};
  return limits_;
}

std::uint64_t DiskIndex::bytes() const {
  const std::lock_guard lock{mutex_};
  return file_bytes_ + reserved_bytes_;
}

const DiskIndex::Files& DiskIndex::variants_of(const Digest& key) const {
  static const Files none;
  const auto known = by_key_.find(key);
  return known == by_key_.end() ? none : known->second;
}

DiskIndex::History& DiskIndex::history_of(const std::string& slot) {
  if (!histories_.find(slot)) histories_.store(slot, {}, 0);
  return *histories_.find(slot);
}

DiskIndex::Decision DiskIndex::decide(const Query& query, Instant now, std::int64_t unix_ms) {
  using enum LookupResult::Action;
  const LookupRequest& lookup = query.lookup;
  const std::lock_guard lock{mutex_};
  FilePtr found;
  for (const FilePtr& file : variants_of(query.key)) {
    const FileSummary& summary = file->summary;
    if (summary.scope != query.scope || now - file->used_at > limits_.inactive) continue;
    if (summary.vary != lookup.vary) return {.action = vary_changed, .vary = summary.vary};
    if (summary.variant == query.variant && summary.sharing >= lookup.required_sharing && !lookup.replaces)
      found = file;
  }
  if (found) {
    found->used_at = now;
    by_use_.splice(by_use_.end(), by_use_, found->place);
    if (unix_ms < found->summary.fresh_until) return {serve, std::move(found)};
  }
  return lookup.may_fill ? decide_miss(query, std::move(found), now, unix_ms) : Decision{pass};
}

DiskIndex::Decision DiskIndex::decide_miss(const Query& query, FilePtr expired, Instant now, std::int64_t unix_ms) {
  using enum LookupResult::Action;
  const LookupRequest& lookup = query.lookup;
  const FillRules& rules = lookup.fill_rules;
  const std::string slot =
      fmt::format("{}{}{}", text_of(query.key), text_of(query.variant), static_cast<int>(lookup.required_sharing));
  const History* known = histories_.find(slot);
  const History history = known ? *known : History{};
  const auto running = fills_.find(slot);
  const bool is_running = running != fills_.end();

  const bool may_be_stale = expired && (unix_ms < expired->summary.stale_until ||
                                        (rules.serves_stale_meanwhile && !expired->summary.forbids_stale));
  if (may_be_stale && (is_running || now < history.paused_until)) return {serve, std::move(expired)};

  if (!expired && !lookup.replaces && rules.min_uses > 1) {
    History& counted = history_of(slot);
    if (now - std::exchange(counted.missed_at, now) > limits_.inactive) counted.misses = 0;
    if (counted.misses < rules.min_uses && ++counted.misses < rules.min_uses) return {pass};
  }

  const bool passes = now < history.pass_until;
  if (is_running && rules.waits && !lookup.replaces && !passes && now < running->second->latest_start + rules.lock_age)
    return {wait};
  FillPtr& joined = fills_[slot];
  if (!joined) joined = std::make_shared<Fill>(Fill{slot, start_of(lookup)});
  joined->latest_start = now;
  ++joined->requests;
  return {passes ? fill_after_pass : fill, std::move(expired), joined};
}

void DiskIndex::end_fill(const FillPtr& fill, Instant pass_until, Instant paused_until) {
  const std::lock_guard lock{mutex_};
  if (fill->is_void) return;
  if (pass_until != Instant{}) history_of(fill->slot).pass_until = pass_until;
  if (paused_until != Instant{}) history_of(fill->slot).paused_until = paused_until;
  if (--fill->requests == 0) fills_.erase(fill->slot);
}

bool DiskIndex::claim_spool(const FillPtr& fill) {
  const std::lock_guard lock{mutex_};
  return !fill->is_void && !std::exchange(fill->has_spool, true);
}

void DiskIndex::release_spool(const FillPtr& fill) {
  const std::lock_guard lock{mutex_};
  fill->has_spool = false;
}

bool DiskIndex::reserve(std::uint64_t bytes, Files& dropped) {
  const std::lock_guard lock{mutex_};
  if (reserved_bytes_ + bytes > limits_.bytes) return false;
  reserved_bytes_ += bytes;
  while (is_over_limit() && !by_use_.empty()) remove(by_use_.front(), dropped);
  return true;
}

void DiskIndex::unreserve(std::uint64_t bytes) {
  const std::lock_guard lock{mutex_};
  reserved_bytes_ -= bytes;
}

DiskIndex::FilePtr DiskIndex::insert(FileSummary summary, const FillPtr& fill, bool voids_others, Instant now,
                                     Files& dropped) {
  const std::lock_guard lock{mutex_};
  if (fill->is_void || space_of(summary) + reserved_bytes_ > limits_.bytes) return nullptr;
  histories_.erase(fill->slot);
  if (voids_others) {
    fill->is_void = true;
    fills_.erase(fill->slot);
  }
  for (const FilePtr& other : Files{variants_of(summary.key)}) {
    if (conflict(other->summary, summary)) remove(other, dropped);
  }
  const bool is_first = std::ranges::none_of(variants_of(summary.key), &File::is_first);
  return add(std::move(summary), is_first, now, dropped);
}

bool DiskIndex::adopt(FileSummary summary, bool is_first, Instant now, Files& dropped) {
  const std::lock_guard lock{mutex_};
  const auto is_rival = [&summary](const FilePtr& other) { return conflict(other->summary, summary); };
  if (was_purged(summary) || std::ranges::any_of(variants_of(summary.key), is_rival)) return false;
  if (space_of(summary) + reserved_bytes_ > limits_.bytes) return false;
  add(std::move(summary), is_first, now, dropped);
  return true;
}

DiskIndex::FilePtr DiskIndex::add(FileSummary summary, bool is_first, Instant now, Files& dropped) {
  if (const Files& variants = variants_of(summary.key); variants.size() >= most_variants)
    remove(*std::ranges::min_element(variants, {}, &File::used_at), dropped);
  auto file = std::make_shared<File>();
  file->summary = std::move(summary);
  file->is_first = is_first;
  file->used_at = now;
  file->place = by_use_.insert(by_use_.end(), file);
  by_key_[file->summary.key].push_back(file);
  file_bytes_ += space_of(file->summary);
  while (is_over_limit() && by_use_.front() != file) remove(by_use_.front(), dropped);
  return file;
}

void DiskIndex::remove(FilePtr file, Files& dropped) {
  if (file->is_dropped.exchange(true)) return;
  const auto variants = by_key_.find(file->summary.key);
  std::erase(variants->second, file);
  if (variants->second.empty()) by_key_.erase(variants);
  by_use_.erase(file->place);
  file_bytes_ -= space_of(file->summary);
  dropped.push_back(std::move(file));
}

bool DiskIndex::holds(const Digest& key, std::string_view name) const {
  const std::lock_guard lock{mutex_};
  return std::ranges::any_of(variants_of(key), [name](const FilePtr& file) { return file->name() == name; });
}

bool DiskIndex::holds(const Query& query) const {
  const std::lock_guard lock{mutex_};
  return std::ranges::any_of(variants_of(query.key),
                             [&query](const FilePtr& file) { return file->summary.variant == query.variant; });
}

DiskIndex::Files DiskIndex::drop(const FilePtr& file) {
  const std::lock_guard lock{mutex_};
  Files dropped;
  remove(file, dropped);
  return dropped;
}

DiskIndex::Files DiskIndex::purge(const Digest& key) {
  const std::lock_guard lock{mutex_};
  for (auto fill = fills_.lower_bound(text_of(key)); fill != fills_.end() && fill->first.starts_with(text_of(key));) {
    fill->second->is_void = true;
    fill = fills_.erase(fill);
  }
  if (is_loading_ && purged_keys_.size() < most_remembered_keys) {
    purged_keys_.insert(key);
  } else if (is_loading_) {
    purged_prefixes_ = {""};
  }
  Files dropped;
  for (const FilePtr& file : Files{variants_of(key)}) remove(file, dropped);
  return dropped;
}

DiskIndex::Files DiskIndex::purge_prefix(std::string_view prefix) {
  const std::lock_guard lock{mutex_};
  std::erase_if(fills_,
                [prefix](const auto& fill) { return fill.second->is_void = fill.second->start.may_match(prefix); });
  if (is_loading_) purged_prefixes_.emplace_back(prefix);
  if (purged_prefixes_.size() > most_remembered_prefixes) purged_prefixes_ = {""};
  Files dropped;
  for (auto next = by_use_.begin(); next != by_use_.end();) {
    const FilePtr& file = *next++;
    if (file->summary.start.may_match(prefix)) remove(file, dropped);
  }
  return dropped;
}

bool DiskIndex::was_purged(const FileSummary& summary) const {
  return purged_keys_.contains(summary.key) || std::ranges::any_of(purged_prefixes_, [&](const std::string& prefix) {
           return summary.start.may_match(prefix);
         });
}

DiskIndex::Files DiskIndex::trim(Instant now, std::uint64_t wanted_bytes, std::size_t most_files) {
  const std::lock_guard lock{mutex_};
  const std::uint64_t before = file_bytes_;
  Files dropped;
  while (!by_use_.empty() && dropped.size() < most_files &&
         (is_over_limit() || before - file_bytes_ < wanted_bytes || now - by_use_.front()->used_at > limits_.inactive))
    remove(by_use_.front(), dropped);
  return dropped;
}

void DiskIndex::finish_loading() {
  const std::lock_guard lock{mutex_};
  is_loading_ = false;
  purged_keys_.clear();
  purged_prefixes_.clear();
}

}  // namespace sluice::features::cache
