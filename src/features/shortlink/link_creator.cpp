#include "features/shortlink/link_creator.hpp"

#include <random>

#include <fmt/compile.h>

#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/trace.hpp"

namespace sluice::features::shortlink {
namespace {

using Result = LinkStore::Result;

constexpr int max_collisions = 16;
constexpr int max_unreachable_codes = 256;
constexpr std::int64_t max_duplicates_examined = 8;
constexpr std::int64_t reservation_seconds = 10;
constexpr std::int64_t row_memory_seconds = std::int64_t{400} * 86'400;
constexpr Error no_code{500, "no_code",
                        "no generated code is both free and routed to the redirect; see shortlink_base_url",
                        Fault::gateway};

// Returns a time in microseconds that strictly increases on each worker, so that a batch keeps its order.
std::int64_t new_creation_time() {
  thread_local std::int64_t latest = 0;
  return latest = std::max(latest + 1, unix_time<std::chrono::microseconds>());
}

std::string new_id() {
  thread_local std::mt19937_64 random{std::uint64_t{std::random_device{}()} << 32 | std::random_device{}()};
  return fmt::format(FMT_COMPILE("{:016x}"), random());
}

class LinkCreator {
 public:
  LinkCreator(Draft& draft, const LinkLocation& location, Exchange& exchange)
      : draft_(draft),
        link_(draft.link),
        location_(location),
        exchange_(exchange),
        service_(location.service(exchange)),
        expiry_was_chosen_(link_.expires_at != 0) {
    const bool is_new = link_.created_microseconds == 0;
    if (is_new) link_.created_microseconds = new_creation_time();
    if (is_new && !expiry_was_chosen_ && location.settings.lifetime > 0)
      link_.expires_at = std::max(link_.created_at() + 1, link_.starts_at) + location.settings.lifetime;
    link_.id = new_id();
    draft.reuse = draft.reuse && link_.max_visits == 0 && !link_.has_conditions();
    // The digest of a link's target depends on its domain.
    if (link_.stored_name.empty()) link_.stored_name = link_name("", draft.domain);
  }

  Task<CreateResult> with_custom_code() {
    const Task<bool> routing = location_.is_routable(link_.stored_name, exchange_);
    const bool is_reachable = co_await routing;
    if (!is_reachable) co_return CreateResult{code_unreachable};
    std::optional<CreateResult> created = co_await insert();
    co_return created ? std::move(*created) : CreateResult{code_taken};
  }

  Task<CreateResult> with_new_code() {
    std::optional<CreateResult> created;
    if (draft_.reuse) created = co_await find_duplicate();
    std::int64_t skip = 0;
    for (int collisions = 0, unreachable = 0;
         !created && collisions < max_collisions && unreachable < max_unreachable_codes;) {
      std::optional<std::string> code =
          co_await service_.codes.next(location_.settings.scrambles, std::exchange(skip, 0));
      if (!code) co_return CreateResult{errors::redis_unavailable};
      if (!draft_.domain.empty()) code = link_name(*code, draft_.domain);
      const Task<bool> routing = location_.is_routable(*code, exchange_);
      const bool is_reachable = co_await routing;
      if (!is_reachable) {
        // A prefix location can hide a long run of sequential codes, so the counter skips ahead.
        if (++unreachable > 8 && !location_.settings.scrambles) skip = std::int64_t{1} << std::min(unreachable - 8, 24);
        continue;
      }
      link_.stored_name = std::move(*code);
      if (draft_.reuse && collisions == 0) co_await agree_on_code();
      const auto inserting = draft_.row_digest.empty() ? insert() : insert_row(collisions == 0);
      created = co_await inserting;
      // Repeated collisions mean that the counter has gone back, as after a failover, so the skip grows exponentially.
      if (++collisions > 2) skip = std::int64_t{1} << 2 * (collisions - 2);
    }
    co_return created ? std::move(*created) : CreateResult{no_code};
  }

 private:
  bool accepts_any_expiry() const { return !expiry_was_chosen_ && location_.settings.lifetime > 0; }

  bool is_equivalent(const Link& other) const {
    const bool same_expiry = other.expires_at == link_.expires_at || accepts_any_expiry();
    return other.url == link_.url && other.target_digest() == link_.target_digest() && same_expiry &&
           other.state(unix_time()) != Link::State::expired;
  }

  Task<std::optional<CreateResult>> reuse(std::string_view code) {
    const LinkLookup found = co_await service_.store.load_durably(code);
    if (!found.available) co_return CreateResult{errors::redis_unavailable};
    if (!found.link || !is_equivalent(*found.link)) co_return std::nullopt;
    co_return CreateResult{std::nullopt, *found.link, true};
  }

  // Only generated codes are reused, because a custom code belongs to its creator and may be secret.
  Task<std::optional<CreateResult>> reuse_generated(std::string_view code) {
    const std::optional<bool> is_generated = co_await service_.codes.has_issued(code_of(code));
    if (!is_generated) co_return CreateResult{errors::redis_unavailable};
    std::optional<CreateResult> duplicate;
    if (*is_generated) duplicate = co_await reuse(code);
    co_return duplicate;
  }

  // Stores the link. Returns nothing if a different link already has the code.
  Task<std::optional<CreateResult>> insert() {
    if (!draft_.domain.empty() && !draft_.may_shadow) {
      const LinkLookup shared = co_await service_.store.load(code_of(link_.stored_name));
      if (!shared.available) co_return CreateResult{errors::redis_unavailable};
      if (!shared.is_unknown()) co_return std::nullopt;
    }
    const Result result = co_await traced_redis(exchange_, "short link", service_.store.insert(link_, draft_.clicks));
    if (result == Result::unavailable) co_return CreateResult{errors::redis_unavailable};
    std::optional<CreateResult> created;
    if (result == Result::done) {
      service_.shared->created->add();
      if (link_.expires_at == 0 || link_.expires_at > unix_time()) service_.shared->adjust_active(1);
      created = CreateResult{std::nullopt, std::move(link_)};
    } else if (draft_.reuse) {
      created = co_await reuse(link_.stored_name);
    }
    co_return created;
  }

  // A row's link is named before it is stored, so that an import that is repeated, even after a crash, finds it.
  Task<std::optional<CreateResult>> insert_row(bool is_first_try) {
    RedisWords command{"SET", service_.store.keys().imported_row(draft_.row_digest), link_.id + link_.stored_name,
                       "EX"};
    command.add(row_memory_seconds);
    if (is_first_try) command.add("NX").add("GET");
    const RedisResult earlier = co_await service_.store.redis().call(command, command[1]);
    if (!earlier.ok()) co_return CreateResult{errors::redis_unavailable};
    if (const std::string_view record = earlier.value().text(); record.size() > Link::id_size) {
      link_.id = record.substr(0, Link::id_size);
      link_.stored_name = record.substr(Link::id_size);
    }
    std::optional<CreateResult> created = co_await insert();
    if (created) co_return created;
    const LinkLookup found = co_await service_.store.load_durably(link_.stored_name);
    if (!found.available) co_return CreateResult{errors::redis_unavailable};
    if (found.link && found.link->id == link_.id) co_return CreateResult{std::nullopt, *found.link, true};
    co_return std::nullopt;
  }

  Task<std::optional<CreateResult>> find_duplicate() {
    std::array<RedisWords, Keys::partitions> commands;
    std::array<Task<RedisResult>, Keys::partitions> lookups;
    // Without its name, the new link's target entry is a prefix of the entry of any duplicate.
    std::string entry = link_.target_entry();
    entry.resize(entry.size() - link_.stored_name.size());
    const std::string start = accepts_any_expiry() ? link_.target_digest() : entry;
    for (std::size_t i = 0; i < commands.size(); ++i) {
      commands[i]
          .add("ZREVRANGEBYLEX")
          .add(service_.store.keys().targets(i))
          .add('(' + start + '\xFF')
          .add('[' + start);
      commands[i].add("LIMIT").add(0).add(max_duplicates_examined);
      lookups[i] = service_.store.redis().call(commands[i], commands[i][1]);
    }
    for (const Task<RedisResult>& lookup : lookups) {
      const RedisResult found = co_await lookup;
      if (!found.ok()) co_return CreateResult{errors::redis_unavailable};
      for (std::size_t i = 0; i < found.value().size(); ++i) {
        const std::string_view listed = found.value()[i].text();
        std::optional<CreateResult> duplicate =
            co_await reuse_generated(listed.substr(std::min(entry.size(), listed.size())));
        if (duplicate) co_return duplicate;
      }
    }
    co_return std::nullopt;
  }

  // Concurrent requests for the same link all adopt the first request's code, so that only one link is created.
  Task<> agree_on_code() {
    RedisWords command;
    command.add("SET")
        .add(service_.store.keys().reuse_reservation(to_hex(link_.target_digest())))
        .add(link_.stored_name);
    command.add("NX").add("GET").add("EX").add(reservation_seconds);
    const RedisResult earlier = co_await service_.store.redis().call(command, command[1]);
    if (earlier.ok() && is_link_name(earlier.value().text())) link_.stored_name = earlier.value().text();
  }

  Draft& draft_;
  Link& link_;
  const LinkLocation& location_;
  Exchange& exchange_;
  LinkService& service_;
  bool expiry_was_chosen_;
};

}  // namespace

Task<CreateResult> create_link(Draft draft, const LinkLocation& location, Exchange& exchange) {
  const bool has_code = !draft.link.stored_name.empty();
  LinkCreator creator{draft, location, exchange};
  const Task<CreateResult> work = has_code ? creator.with_custom_code() : creator.with_new_code();
  CreateResult created = co_await work;
  co_return created;
}

}  // namespace sluice::features::shortlink
