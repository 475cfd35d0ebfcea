#include <limits>

#include "features/map/table.hpp"

namespace sluice::features::map {
namespace {

constexpr std::int64_t hundred_percent = 10'000;  // Shares are in hundredths of a percent.

// Computes the 32-bit MurmurHash2 with a seed of 0, as nginx does, so clients keep their groups after a migration.
std::uint32_t murmur2(std::string_view text) {
  constexpr std::uint32_t multiplier = 0x5bd1e995;
  const auto little_endian = [](std::string_view bytes) {
    std::uint32_t word = 0;
    for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte) word = word << 8 | static_cast<unsigned char>(*byte);
    return word;
  };
  auto hash = static_cast<std::uint32_t>(text.size());
  for (; text.size() >= 4; text.remove_prefix(4)) {
    const std::uint32_t word = little_endian(text.substr(0, 4)) * multiplier;
    hash = (hash * multiplier) ^ ((word ^ word >> 24) * multiplier);
  }
  if (!text.empty()) hash = (hash ^ little_endian(text)) * multiplier;
  hash = (hash ^ hash >> 13) * multiplier;
  return hash ^ hash >> 15;
}

std::int64_t read_share(const Argument& share) {
  std::string_view text = share.text();
  const bool is_percentage = text.ends_with('%');
  text.remove_suffix(is_percentage ? 1 : 0);
  const std::string units{take_until(text, '.')};
  const auto hundredths = parse_integer<std::uint16_t>(units + std::string{text}.append(2, '0').substr(0, 2));
  if (!is_percentage || text.size() > 2 || !hundredths) share.fail_expecting("a share such as 5%, 0.25% or *");
  return *hundredths;
}

class SplitClients final : public Table {
 public:
  SplitClients(const Directive& block, Loader& loader) {
    std::int64_t total = 0;
    std::uint64_t bound = 0;
    for (const Directive* entry : block.all("entry")) {
      if (entry->args.size() != 2) entry->fail(R"(a line of "split_clients" takes a share and a value)");
      const bool takes_the_rest = (*entry)[0] == "*";
      const std::int64_t share = takes_the_rest ? hundred_percent - total : read_share((*entry)[0]);
      total += share;
      if (total > hundred_percent) entry->fail("the shares add up to more than 100%");
      bound += share * std::uint64_t{std::numeric_limits<std::uint32_t>::max()} / hundred_percent;
      groups_.emplace_back(total == hundred_percent ? std::uint64_t{1} << 32 : bound, loader.compile((*entry)[1]));
    }
  }

  const Template* find(std::string_view source, Exchange& /*exchange*/) const override {
    const std::uint32_t hash = murmur2(source);
    for (const auto& [bound, result] : groups_) {
      if (hash < bound) return &result;
    }
    return nullptr;
  }

  std::vector<const Template*> results() const override {
    std::vector<const Template*> all;
    all.reserve(groups_.size());
    for (const auto& group : groups_) all.push_back(&group.second);
    return all;
  }

 private:
  std::vector<std::pair<std::uint64_t, Template>> groups_;
};

}  // namespace

std::unique_ptr<Table> read_split_clients(const Directive& block, Loader& loader) {
  return std::make_unique<SplitClients>(block, loader);
}

}  // namespace sluice::features::map
