#include "features/shortlink/click_tally.hpp"

#include "sluice/base/crypto.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr std::size_t kept_visits = 1000;
constexpr std::size_t max_counts = 512;

constexpr std::size_t longest_referrer = 100;
constexpr std::size_t overhead_bytes = 80;

}  // namespace

Visit Visit::decode(std::string_view stored) {
  return {parse_integer(take_until(stored, '\n')).value_or(0), take_until(stored, '\n'), take_until(stored, '\n'),
          take_until(stored, '\n'), stored};
}

std::string referrer_host(std::string_view referrer) {
  if (const std::size_t start = referrer.find("://"); start != std::string_view::npos)
    referrer.remove_prefix(start + 3);
  referrer = referrer.substr(0, referrer.find_first_of("/?#"));
  return lower_case(referrer.substr(referrer.rfind('@') + 1, longest_referrer));
}

std::string target_field(std::string_view url) { return "t:" + to_hex(sha256(url)).substr(0, 16); }

void ClickTally::count(std::string_view prefix, std::string_view name) {
  if (name.empty()) return;
  std::string field = std::string{prefix}.append(name);
  if (prefix == "r:" && counts_.size() >= max_counts && !counts_.contains(field)) field = "r:(other)";
  if (++counts_[field] == 1) bytes_ += field.size() + overhead_bytes;
}

void ClickTally::add(const Visit& visit, bool detailed) {
  ++clicks_;
  const std::int64_t hour = visit.time - visit.time % 3600;
  if (hours_.empty() || hours_.back().first != hour) hours_.emplace_back(hour, 0);
  ++hours_.back().second;
  if (!visit.target.empty()) count("t:", visit.target);
  if (!detailed) return;
  count("c:", visit.country);
  count("r:", visit.referrer);

  const bool is_full = visits_.size() == kept_visits;
  std::string& text =
      is_full ? visits_[std::exchange(oldest_visit_, (oldest_visit_ + 1) % kept_visits)] : visits_.emplace_back();
  bytes_ -= is_full ? text.capacity() + overhead_bytes : 0;
  const std::string_view fields[] = {visit.address, visit.country, visit.referrer,
                                     visit.user_agent.substr(0, longest_user_agent)};
  text.clear();
  text.reserve(16 + fields[0].size() + fields[1].size() + fields[2].size() + fields[3].size());
  append_integer(text, visit.time);
  for (const std::string_view field : fields) (text += '\n') += field;
  bytes_ += text.capacity() + overhead_bytes;
}

void ClickTally::append_to(RedisWords& arguments) const {
  const std::size_t pairs = (clicks_ > 0 ? 1 : 0) + (bots_ > 0 ? 1 : 0) + hours_.size() + counts_.size();
  arguments.add(static_cast<std::int64_t>(pairs));
  if (clicks_ > 0) arguments.add("clicks").add(clicks_);
  if (bots_ > 0) arguments.add("bots").add(bots_);
  for (const auto& [hour, clicks] : hours_) arguments.add("h:" + std::to_string(hour)).add(clicks);

  for (const auto& [field, clicks] : counts_)
    arguments.add(field.starts_with("t:") ? target_field(field.substr(2)) : field).add(clicks);
  arguments.add(static_cast<std::int64_t>(visits_.size()));
  for (std::size_t i = 0; i < visits_.size(); ++i) arguments.add(visits_[(oldest_visit_ + i) % visits_.size()]);
}

}  // namespace sluice::features::shortlink
