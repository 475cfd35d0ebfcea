#include "features/shortlink/link_scan.hpp"

#include <algorithm>

namespace sluice::features::shortlink {

LinkScan::LinkScan(LinkStore& store, const std::string& after) : store_(store), position_(after) {
  for (Partition& partition : partitions_) partition.bound = after.empty() ? "+" : '(' + after;
}

bool LinkScan::ended() const {
  return std::ranges::all_of(partitions_, [](const Partition& each) { return each.exhausted && each.entries.empty(); });
}

Task<bool> LinkScan::refill(std::size_t partition, std::size_t count) {
  Partition& part = partitions_[partition];
  if (part.exhausted || !part.entries.empty()) co_return true;
  RedisWords command;
  command.add("ZREVRANGEBYLEX").add(store_.keys().index(partition)).add(part.bound).add("-");
  command.add("LIMIT").add(0).add(static_cast<std::int64_t>(count));
  const RedisResult result = co_await store_.redis().call(command, command[1]);
  for (std::size_t i = 0; i < result.value().size(); ++i) part.entries.emplace_back(result.value()[i].text());
  part.exhausted = part.entries.size() < count;
  if (!part.entries.empty()) part.bound = '(' + part.entries.back();
  co_return result.ok();
}

Task<std::optional<LinkScan::Links>> LinkScan::next(std::size_t count) {
  const auto newest = [](const Partition& each) {
    return each.entries.empty() ? "" : std::string_view{each.entries.front()};
  };
  const auto needs_refill = [](const Partition& each) { return each.entries.empty() && !each.exhausted; };
  std::vector<std::string> entries;
  while (!ended()) {
    if (std::ranges::any_of(partitions_, needs_refill)) {
      std::array<Task<bool>, Keys::partitions> refills;
      for (std::size_t i = 0; i < refills.size(); ++i) refills[i] = refill(i, count / 4 + 8);
      for (const Task<bool>& each : refills) {
        const bool answered = co_await each;
        if (!answered) co_return std::nullopt;
      }
      continue;
    }
    if (entries.size() == count) break;
    std::deque<std::string>& chosen = std::ranges::max_element(partitions_, {}, newest)->entries;
    position_ = entries.emplace_back(std::move(chosen.front()));
    chosen.pop_front();
  }

  std::vector<Task<LinkLookup>> loads;
  loads.reserve(entries.size());
  for (const std::string& entry : entries) loads.push_back(store_.load(name_in_index_entry(entry)));
  Links links;
  for (const Task<LinkLookup>& load : loads) {
    LinkLookup found = co_await load;
    if (!found.available) co_return std::nullopt;
    if (found.link) links.push_back(std::move(found.link));
  }
  co_return links;
}

Task<std::optional<std::vector<Usage>>> usages_of(const LinkScan::Links& links, LinkStore& store) {
  std::vector<Task<std::optional<Usage>>> reads;
  reads.reserve(links.size());
  for (const auto& link : links) reads.push_back(store.usage(link->stored_name));
  std::vector<Usage> usages;
  for (const auto& read : reads) {
    const std::optional<Usage> usage = co_await read;
    if (!usage) co_return std::nullopt;
    usages.push_back(*usage);
  }
  co_return usages;
}

}  // namespace sluice::features::shortlink
