#include "features/seckill/crowd.hpp"

#include <algorithm>

#include <boost/endian/conversion.hpp>

#include "sluice/base/crypto.hpp"

namespace sluice::features::seckill {
namespace {

// Announcements clear it sooner. This bounds the harm of one that is lost.
constexpr Duration longest_memory{500};
constexpr std::size_t longest_list = 16 * 1024 * 1024;
constexpr std::size_t most_learning = 256;
constexpr std::size_t tail_size = 16;

}  // namespace

std::uint32_t hash_of_user(std::string_view user) { return crc32(user); }

bool Crowd::Winners::may_include(std::string_view user) const {
  return std::ranges::binary_search(sorted, hash_of_user(user));
}

void Crowd::Winners::add(std::string_view bytes) {
  const auto known = static_cast<std::ptrdiff_t>(sorted.size());
  for (std::size_t at = 0; at + 4 <= bytes.size(); at += 4) {
    sorted.push_back(boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(bytes.data() + at)));
  }
  std::sort(sorted.begin() + known, sorted.end());
  std::inplace_merge(sorted.begin(), sorted.begin() + known, sorted.end());
  tail += bytes.substr(bytes.size() - std::min(bytes.size(), tail_size));
  tail.erase(0, tail.size() - std::min(tail.size(), tail_size));
}

const Crowd::Closed* Crowd::recall(std::string_view sale) { return std::any_cast<Closed>(books_.cache().find(sale)); }

void Crowd::notice(const std::string& sale, const Standing& standing) {
  if (standing.is_open() || !standing.exists() || recall(sale)) return;
  std::erase_if(learning_, [](const auto& entry) { return !entry.second.running(); });
  if (learning_.size() < most_learning && !learning_.contains(sale)) learning_.emplace(sale, learn(sale));
}

Task<> Crowd::learn(std::string sale) {
  const std::shared_ptr<Winners>* known = winners_.find(sale);
  std::shared_ptr<Winners> winners = known ? *known : std::make_shared<Winners>();
  while (true) {
    const NearCache::Ticket ticket = books_.cache().ticket();
    const Instant asked = Clock::now();
    RedisWords arguments;
    arguments.add(winners->epoch).add(static_cast<std::int64_t>(winners->bytes())).add(winners->tail);
    const RedisResult result = co_await books_.run(Books::Script::winners, sale, arguments);
    const RedisValue reply = result.value();
    if (!result.ok() || reply.size() == 1) co_return;
    const auto length = static_cast<std::size_t>(reply[4].integer());
    if (length > longest_list) {
      co_await sleep_for(loop_, longest_memory);
      co_return;
    }
    if (reply[2].integer() == 0) winners = std::make_shared<Winners>(Winners{std::string{reply[1].text()}});
    winners->add(reply[3].text());
    winners_.store(sale, winners, winners->bytes());
    if (winners->bytes() + 4 <= length) continue;
    const Standing standing = Standing::of(reply[0]);
    const Duration lifetime =
        std::min(standing.lasts(), longest_memory) - std::chrono::ceil<Duration>(Clock::now() - asked);
    books_.cache().store(ticket, sale, Closed{standing, asked, winners}, lifetime, sizeof(Closed) + winners->bytes());
    co_return;
  }
}

}  // namespace sluice::features::seckill
