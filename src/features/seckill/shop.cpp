#include "features/seckill/shop.hpp"

#include "features/seckill/refusals.hpp"
#include "sluice/base/crypto.hpp"

namespace sluice::features::seckill {
namespace {

constexpr std::size_t wishes_at_once = 256;
constexpr Duration pause_before_asking_again{250};
constexpr Metric claims_metric{"sluice_seckill_claims_total", "claims", "Claims, by what became of them."};

Token token_in(std::string_view text) {
  Token token{};
  text.copy(token.data(), token.size());
  return token;
}

RedisWords claim_arguments(const std::vector<Wish>& wishes, std::string_view tokens) {
  std::string hashes;
  RedisWords claims;
  std::string field;
  for (const Wish& wish : wishes) {
    const std::uint32_t hash = hash_of_user(wish.user);
    for (int shift = 0; shift < 32; shift += 8) hashes += static_cast<char>(hash >> shift);
    claims.add(field.assign("u:").append(wish.user));
    claims.add(wish.key.empty() ? "" : "k:" + to_hex(sha256(wish.key).substr(0, 16)));
    claims.add(wish.amount).add(field.assign("t:").append(tokens.substr(0, sizeof(Token))));
    tokens.remove_prefix(sizeof(Token));
  }
  return RedisWords{hashes}.add_all(claims);
}

RedisWords settle_arguments(const std::vector<Wish>& wishes) {
  RedisWords words;
  for (const Wish& wish : wishes)
    words.add(wish.action).add("u:" + wish.user).add("t:" + wish.token).add(wish.key).add(wish.amount);
  return words;
}

Answer read_answer(RedisValue result, const Standing& standing) {
  const std::string_view refusal = result.size() > 0 ? result[0].text() : result.text();
  Answer answer{refusal.empty() ? nullptr : &refusal_named(refusal), standing};
  if (result.size() == 0) return answer;
  answer.token = token_in(result[1].text().substr(2));
  answer.state = result[2].text().at(0);
  answer.quantity = result[3].integer();
  answer.expires_at = result[4].integer() / 1000;
  answer.remaining = result[5].integer();
  return answer;
}

bool is_a_read(const Wish& wish) { return wish.action == "status" || wish.action == "check"; }

// Whether the client, or the backend, will act on this result.
bool is_promise(const Wish& wish, RedisValue result) {
  const bool has_token = result.type() == RedisValue::Type::integer || result.size() > 0;
  return has_token && !is_a_read(wish);
}

std::optional<std::int64_t> replicas_wanted(const std::vector<Wish>& wishes, RedisValue reply) {
  for (std::size_t i = 0; i < wishes.size(); ++i) {
    if (is_promise(wishes[i], reply[1][i])) return Standing::of(reply[0]).min_replicas;
  }
  return std::nullopt;
}

Answer new_win(std::string_view token, std::int64_t quantity, std::int64_t remaining, const Standing& standing) {
  return {nullptr,         standing,
          token_in(token), standing.hold_seconds > 0 ? 'h' : 'c',
          quantity,        standing.now / 1000 + standing.hold_seconds,
          remaining};
}

}  // namespace

PerWorker<Shop> Shop::in(const RedisHandle& redis, Loader& loader) {
  const PerWorker<NearCache> cache = near_cache(loader, redis, "sales", Crowd::most_bytes);
  Metrics& metrics = loader.metrics();
  const auto common =
      loader.shared<Courier::Common>(redis.identity, [&] { return std::make_shared<Courier::Common>(metrics); });
  const auto series = [&metrics](const char* result) { return metrics.series(claims_metric, {{"result", result}}); };
  const Counters counters{series("won"), series("refused"), series("refused_locally")};
  return loader.per_worker<Shop>(redis.identity, [client = redis.client, cache, common, counters](Worker& worker) {
    return std::make_shared<Shop>(worker.loop(), Books{worker.share(client), worker.share(cache)}, common, counters);
  });
}

Shop::Shop(Loop& loop, Books given, const std::shared_ptr<Courier::Common>& common, Counters counted)
    : counters(std::move(counted)),
      books(std::move(given)),
      crowd(loop, books),
      courier(loop, books, common),
      loop_(loop),
      batcher_(loop, wishes_at_once,
               [this](const Group& group, const std::vector<Wish>& wishes) { return send(group, wishes); }) {}

void Shop::ask(std::string_view sale, Wish wish, Pending<Answer>& answer) {
  const Group group{sale, wish.action == "claim"};
  batcher_.add(group, std::move(wish), answer);
}

Task<std::vector<Answer>> Shop::send(const Group& group, const std::vector<Wish>& wishes) {
  const std::string& sale = group.first;
  const bool are_claims = group.second;
  const std::string tokens = are_claims ? to_hex(random_bytes(wishes.size() * sizeof(Token) / 2)) : "";
  const RedisWords arguments = are_claims ? claim_arguments(wishes, tokens) : settle_arguments(wishes);
  if (std::ranges::any_of(wishes, &Wish::user_is_decoded) && !migrated_.find(sale)) {
    const bool is_migrated = co_await migrate(sale);
    if (!is_migrated) co_return std::vector<Answer>(wishes.size(), Answer{&errors::redis_unavailable});
  }
  const bool only_reads = std::ranges::all_of(wishes, is_a_read);
  Durability durability{.adds_data = are_claims};
  durability.least_replicas = [&wishes](RedisValue reply) { return replicas_wanted(wishes, reply); };
  const RedisResult result = co_await books.run(are_claims ? Books::Script::claim : Books::Script::settle, sale,
                                                arguments, only_reads ? nullptr : &durability);
  std::vector<Answer> answers;
  answers.reserve(wishes.size());
  if (!result.ok()) {
    for (const Wish& wish : wishes) {
      const bool changed_nothing = result.nothing_ran() || is_a_read(wish);
      answers.push_back({changed_nothing ? &errors::redis_unavailable : &outcome_unknown});
    }
    co_return answers;
  }
  const Standing standing = Standing::of(result.value()[0]);
  for (std::size_t i = 0; i < wishes.size(); ++i) {
    const RedisValue given = result.value()[1][i];
    const bool is_new_win = given.type() == RedisValue::Type::integer;
    answers.push_back(is_new_win ? new_win(std::string_view{tokens}.substr(i * sizeof(Token)), wishes[i].amount,
                                           given.integer(), standing)
                                 : read_answer(given, standing));
    if (!durability.is_met && is_promise(wishes[i], given)) answers.back() = {&outcome_unknown};
    if (are_claims && (is_new_win || answers.back().refusal)) (is_new_win ? counters.won : counters.refused)->add();
  }
  crowd.notice(sale, standing);
  if (standing.notifies && standing.new_orders > 0) courier.tend_now(sale);
  co_return answers;
}

Task<bool> Shop::migrate(const std::string& sale) {
  RedisWords cursor{"0"};
  while (true) {
    const RedisResult result = co_await books.run(Books::Script::migrate, sale, cursor);
    if (!result.ok()) co_return false;
    cursor = {result.value()[1].text()};
    if (cursor[0] != "0") continue;
    if (Standing::of(result.value()[0]).exists()) migrated_.store(sale, true, 0);
    co_return true;
  }
}

void Shop::insist(std::string_view sale, Wish wish, Instant deadline) {
  while (!insisting_.empty() && !insisting_.front().running()) insisting_.pop_front();
  insisting_.push_back(keep_asking(std::string{sale}, std::move(wish), deadline));
}

Task<> Shop::keep_asking(std::string sale, Wish wish, Instant deadline) {
  while (Clock::now() < deadline) {
    Pending<Answer> pending;
    ask(sale, wish, pending);
    const Answer answer = co_await pending;
    if (!answer.refusal || answer.refusal->fault != Fault::redis) co_return;
    co_await sleep_for(loop_, pause_before_asking_again);
  }
}

}  // namespace sluice::features::seckill
