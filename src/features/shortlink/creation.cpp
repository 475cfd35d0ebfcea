#include "features/shortlink/creation.hpp"

#include <random>

#include <fmt/compile.h>

#include "sluice/base/unix_time.hpp"

namespace sluice::features::shortlink {
namespace {

using Result = Store::Result;

constexpr int most_collisions = 16;
constexpr int most_unreachable_codes = 256;
constexpr std::int64_t most_twins_examined = 8;
constexpr std::int64_t claim_seconds = 10;
constexpr Error no_code{500, "no_code",
                        "no generated code is both free and routed to the redirect; see shortlink_base_url",
                        Fault::gateway};

// Later than the last that this worker gave, so that a batch keeps its order.
std::int64_t new_creation_time() {
  thread_local std::int64_t latest = 0;
  return latest = std::max(latest + 1, unix_time<std::chrono::microseconds>());
}

std::string new_id() {
  thread_local std::mt19937_64 random{std::uint64_t{std::random_device{}()} << 32 | std::random_device{}()};
  return fmt::format(FMT_COMPILE("{:016x}"), random());
}

class Creation {
 public:
  Creation(Draft& draft, const Site& site, Exchange& exchange)
      : draft_(draft),
        link_(draft.link),
        site_(site),
        exchange_(exchange),
        service_(site.service(exchange)),
        expiry_was_chosen_(link_.expires_at != 0) {
    const bool is_new = link_.created_microseconds == 0;
    if (is_new) link_.created_microseconds = new_creation_time();
    if (is_new && !expiry_was_chosen_ && site.settings.lifetime > 0)
      link_.expires_at = std::max(link_.created_at() + 1, link_.starts_at) + site.settings.lifetime;
    link_.id = new_id();
    draft.reuse = draft.reuse && link_.max_visits == 0;
  }

  Task<Created> with_custom_code() {
    const Task<bool> routing = site_.routes(link_.code, exchange_);
    const bool is_reachable = co_await routing;
    if (!is_reachable) co_return Created{code_unreachable};
    std::optional<Created> created = co_await insert();
    co_return created ? std::move(*created) : Created{code_taken};
  }

  Task<Created> with_new_code() {
    std::optional<Created> created;
    if (draft_.reuse) created = co_await find_twin();
    std::int64_t skip = 0;
    for (int collisions = 0, unreachable = 0;
         !created && collisions < most_collisions && unreachable < most_unreachable_codes;) {
      std::optional<std::string> code = co_await service_.codes.next(site_.settings.scrambles, std::exchange(skip, 0));
      if (!code) co_return Created{errors::redis_unavailable};
      const Task<bool> routing = site_.routes(*code, exchange_);
      const bool is_reachable = co_await routing;
      if (!is_reachable) {
        // Sequential codes that a prefix location hides come in long runs.
        if (++unreachable > 8 && !site_.settings.scrambles) skip = std::int64_t{1} << std::min(unreachable - 8, 24);
        continue;
      }
      link_.code = std::move(*code);
      if (draft_.reuse && collisions == 0) co_await agree_on_code();
      created = co_await insert();
      // Many in a row mean that the counter has gone back, as after a failover, so it is pushed on ever faster.
      if (++collisions > 2) skip = std::int64_t{1} << 2 * (collisions - 2);
    }
    co_return created ? std::move(*created) : Created{no_code};
  }

 private:
  bool takes_any_expiry() const { return !expiry_was_chosen_ && site_.settings.lifetime > 0; }

  bool can_stand_in(const Link& other) const {
    const bool same_expiry = other.expires_at == link_.expires_at || takes_any_expiry();
    return other.url == link_.url && other.target_digest() == link_.target_digest() && same_expiry &&
           other.state(unix_time()) != Link::State::expired;
  }

  Task<std::optional<Created>> reuse(std::string_view code) {
    const Found found = co_await service_.store.load_durably(code);
    if (!found.available) co_return Created{errors::redis_unavailable};
    if (!found.link || !can_stand_in(*found.link)) co_return std::nullopt;
    co_return Created{std::nullopt, *found.link, true};
  }

  // A code that someone chose is theirs, and may be meant to be secret.
  Task<std::optional<Created>> reuse_generated(std::string_view code) {
    const std::optional<bool> is_generated = co_await service_.codes.has_given(code);
    if (!is_generated) co_return Created{errors::redis_unavailable};
    std::optional<Created> twin;
    if (*is_generated) twin = co_await reuse(code);
    co_return twin;
  }

  // Absent if another link has the code.
  Task<std::optional<Created>> insert() {
    const Result result = co_await service_.store.insert(link_, draft_.clicks);
    if (result == Result::unavailable) co_return Created{errors::redis_unavailable};
    std::optional<Created> created;
    if (result == Result::done) {
      service_.common->created->add();
      if (link_.expires_at == 0 || link_.expires_at > unix_time()) service_.common->count_active(1);
      created = Created{std::nullopt, std::move(link_)};
    } else if (draft_.reuse) {
      created = co_await reuse(link_.code);
    }
    co_return created;
  }

  Task<std::optional<Created>> find_twin() {
    std::array<RedisWords, Keys::partitions> commands;
    std::array<Task<RedisResult>, Keys::partitions> lookups;
    // It has no code yet, so this is what a twin's entry starts with.
    const std::string entry = link_.target_entry();
    const std::string start = takes_any_expiry() ? link_.target_digest() : entry;
    for (std::size_t i = 0; i < commands.size(); ++i) {
      commands[i]
          .add("ZREVRANGEBYLEX")
          .add(service_.store.keys().targets(i))
          .add('(' + start + '\xFF')
          .add('[' + start);
      commands[i].add("LIMIT").add(0).add(most_twins_examined);
      lookups[i] = service_.store.redis().call(commands[i], commands[i][1]);
    }
    for (const Task<RedisResult>& lookup : lookups) {
      const RedisResult found = co_await lookup;
      if (!found.ok()) co_return Created{errors::redis_unavailable};
      for (std::size_t i = 0; i < found.value().size(); ++i) {
        const std::string_view listed = found.value()[i].text();
        std::optional<Created> twin = co_await reuse_generated(listed.substr(std::min(entry.size(), listed.size())));
        if (twin) co_return twin;
      }
    }
    co_return std::nullopt;
  }

  // Requests that race to create the same link all try the first one's code, so that they end with one link.
  Task<> agree_on_code() {
    RedisWords command;
    command.add("SET").add(service_.store.keys().reuse_claim(to_hex(link_.target_digest()))).add(link_.code);
    command.add("NX").add("GET").add("EX").add(claim_seconds);
    const RedisResult earlier = co_await service_.store.redis().call(command, command[1]);
    if (earlier.ok() && is_code(earlier.value().text())) link_.code = earlier.value().text();
  }

  Draft& draft_;
  Link& link_;
  const Site& site_;
  Exchange& exchange_;
  Service& service_;
  bool expiry_was_chosen_;
};

}  // namespace

Task<Created> create_link(Draft draft, const Site& site, Exchange& exchange) {
  Creation creation{draft, site, exchange};
  const Task<Created> work = draft.link.code.empty() ? creation.with_new_code() : creation.with_custom_code();
  Created created = co_await work;
  co_return created;
}

}  // namespace sluice::features::shortlink
