#include "features/cache/admin_routes.hpp"

#include <nlohmann/json.hpp>

#include "features/cache/key_names.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::cache {
namespace {

Verdict totals(const Counts& counts, bool is_configured, Exchange& exchange) {
  nlohmann::json data{{"configured", is_configured}};
  for (std::size_t i = 0; i < basic_statuses; ++i)
    data[lower_case(status_names[i])] = is_configured ? counts[i]->value() : 0;
  return exchange.respond_data(data);
}

Task<Verdict> purge(const StoreSet& stores, Exchange& exchange) {
  const std::optional<std::string> key = exchange.query("key");
  const std::optional<std::string> prefix = exchange.query("prefix");
  if (key.has_value() == prefix.has_value() || key == "") throw BadInput{"give either key or prefix"};
  if (stores.all().empty()) co_return exchange.fail({404, "cache_not_configured", "no location has a cache directive"});
  std::int64_t total = 0;
  for (const PerWorker<Store> handle : stores.all()) {
    Store& store = exchange.local(handle);
    std::vector<Task<Store::Count>> purges;
    if (prefix) purges.push_back(store.purge_prefix(*prefix));
    if (key) purges.push_back(store.purge(digest_name(*key)));
    if (key && !needs_digest(*key)) purges.push_back(store.purge(*key));
    for (const Task<Store::Count>& purging : purges) {
      const Store::Count count = co_await purging;
      if (!count) co_return exchange.fail(errors::redis_unavailable);
      total += *count;
    }
  }
  co_return exchange.respond_data({{"purged", total}});
}

}  // namespace

std::vector<AdminRoute> cache_routes(const StoreSet& stores, const Counts& counts) {
  const std::vector<ApiField> purge_parameters{{"key", "string", "One key"},
                                               {"prefix", "string", "Every key that starts so; empty for all"}};
  const auto on_get = [&](AdminCall& call) { return totals(counts, !stores.all().empty(), call.exchange); };
  const auto on_delete = [&](AdminCall& call) { return purge(stores, call.exchange); };
  return {{"GET", "cache", {"readCache", "This gateway's hits and misses"}, on_get},
          {"DELETE", "cache", {"purgeCache", "Purge on every gateway", purge_parameters}, on_delete}};
}

}  // namespace sluice::features::cache
