#include "features/seckill/sale_service.hpp"

#include "features/seckill/refusals.hpp"
#include "sluice/base/crypto.hpp"

namespace sluice::features::seckill {
namespace {

constexpr std::size_t max_batch_size = 256;
constexpr Duration retry_interval{250};
constexpr Metric claims_metric{"sluice_seckill_claims_total", "claims", "Claims, by what became of them."};

// Returns true if a client or a backend will act on the result, which must then survive a Redis failover.
bool must_be_durable(const SaleRequest& request, RedisValue reply) {
  const bool has_token = reply.type() == RedisValue::Type::integer || reply.size() > 0;
  return has_token && !request.is_read_only();
}

std::optional<std::int64_t> replicas_wanted(const std::vector<SaleRequest>& requests, RedisValue reply) {
  for (std::size_t i = 0; i < requests.size(); ++i) {
    if (must_be_durable(requests[i], reply[1][i])) return SaleState::parse(reply[0]).min_replicas;
  }
  return std::nullopt;
}

}  // namespace

PerWorker<SaleService> SaleService::for_redis(const RedisHandle& redis, Loader& loader) {
  const PerWorker<NearCache> cache = near_cache(loader, redis, "sales", SoldOutCache::max_bytes);
  Metrics& metrics = loader.metrics();
  const auto shared =
      loader.shared<SalePoller::Shared>(redis.identity, [&] { return std::make_shared<SalePoller::Shared>(metrics); });
  const auto series = [&metrics](const char* result) { return metrics.series(claims_metric, {{"result", result}}); };
  const Counters counters{series("won"), series("refused"), series("refused_locally")};
  return loader.per_worker<SaleService>(
      redis.identity, [client = redis.client, cache, shared, counters](Worker& worker) {
        return std::make_shared<SaleService>(worker.loop(), SaleStore{worker.share(client), worker.share(cache)},
                                             shared, counters);
      });
}

SaleService::SaleService(Loop& loop, SaleStore sale_store, const std::shared_ptr<SalePoller::Shared>& shared,
                         Counters claim_counters)
    : counters(std::move(claim_counters)),
      store(std::move(sale_store)),
      sold_out_cache(store),
      deliveries(loop, store, shared),
      loop_(loop),
      batcher_(loop, max_batch_size, [this](const BatchKey& batch_key, const std::vector<SaleRequest>& requests) {
        return send(batch_key, requests);
      }) {}

void SaleService::submit(std::string_view sale, SaleRequest request, Pending<SaleResult>& result) {
  const BatchKey batch_key{sale, request.action == Action::claim};
  batcher_.add(batch_key, std::move(request), result);
}

Task<std::vector<SaleResult>> SaleService::send(const BatchKey& batch_key, const std::vector<SaleRequest>& requests) {
  const std::string& sale = batch_key.first;
  const bool are_claims = batch_key.second;
  const std::string tokens = are_claims ? to_hex(random_bytes(requests.size() * sizeof(Token) / 2)) : "";
  const RedisWords arguments = are_claims ? claim_arguments(requests, tokens) : settle_arguments(requests);
  if (std::ranges::any_of(requests, &SaleRequest::user_is_decoded) && !migrated_.find(sale)) {
    const bool is_migrated = co_await migrate(sale);
    if (!is_migrated) co_return std::vector<SaleResult>(requests.size(), SaleResult{&errors::redis_unavailable});
  }
  const bool only_reads = std::ranges::all_of(requests, &SaleRequest::is_read_only);
  if (!only_reads) deliveries.mark_in_use(sale);
  Durability durability{.adds_data = are_claims};
  durability.min_replicas = [&requests](RedisValue value) { return replicas_wanted(requests, value); };
  const RedisResult reply = co_await store.run(are_claims ? SaleStore::Script::claim : SaleStore::Script::settle, sale,
                                               arguments, only_reads ? nullptr : &durability);
  std::vector<SaleResult> results;
  results.reserve(requests.size());
  if (!reply.ok()) {
    for (const SaleRequest& request : requests) {
      const bool changed_nothing = reply.nothing_ran() || request.is_read_only();
      results.push_back({changed_nothing ? &errors::redis_unavailable : &outcome_unknown});
    }
    co_return results;
  }
  const SaleState state = SaleState::parse(reply.value()[0]);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const RedisValue given = reply.value()[1][i];
    const bool is_new_win = given.type() == RedisValue::Type::integer;
    results.push_back(is_new_win ? SaleResult::new_win(std::string_view{tokens}.substr(i * sizeof(Token)), requests[i],
                                                       given.integer(), state)
                                 : SaleResult::parse(given, state));
    if (!durability.is_met && must_be_durable(requests[i], given)) results.back() = {&outcome_unknown};
    if (are_claims && (is_new_win || results.back().refusal)) (is_new_win ? counters.won : counters.refused)->add();
  }
  sold_out_cache.observe(sale, state);
  if (state.has_webhook && state.new_orders > 0) deliveries.poll_now(sale);
  co_return results;
}

Task<bool> SaleService::migrate(const std::string& sale) {
  RedisWords cursor{"0"};
  while (true) {
    const RedisResult reply = co_await store.run(SaleStore::Script::migrate, sale, cursor);
    if (!reply.ok()) co_return false;
    cursor = {reply.value()[1].text()};
    if (cursor[0] != "0") continue;
    if (SaleState::parse(reply.value()[0]).exists()) migrated_.store(sale, true, 0);
    co_return true;
  }
}

void SaleService::retry_in_background(std::string_view sale, SaleRequest request, Instant deadline) {
  retries_.spawn(retry(std::string{sale}, std::move(request), deadline));
}

Task<> SaleService::retry(std::string sale, SaleRequest request, Instant deadline) {
  while (Clock::now() < deadline) {
    Pending<SaleResult> pending;
    submit(sale, request, pending);
    const SaleResult result = co_await pending;
    if (!result.refusal || result.refusal->fault != Fault::redis) co_return;
    co_await sleep_for(loop_, retry_interval);
  }
}

}  // namespace sluice::features::seckill
