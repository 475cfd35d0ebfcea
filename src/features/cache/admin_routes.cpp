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

Task<Verdict> purge(const StoreSet& stores, const UrlKeys& url_keys, AdminCall& call) {
  Exchange& exchange = call.exchange;
  const std::optional<std::string> key = exchange.query("key");
  const std::optional<std::string> prefix = exchange.query("prefix");
  const std::optional<std::string> url = exchange.query("url");
  if (key.has_value() + prefix.has_value() + url.has_value() != 1 || key == "")
    throw BadInput{"give either key or prefix, or url"};
  const std::string given = key ? *key : url ? *url : *prefix + '*';
  call.subject = needs_digest(given) || (key && stores.has_secret_keys) ? digest_name(given) : given;
  if (stores.all().empty()) co_return exchange.fail({404, "cache_not_configured", "no location has a cache directive"});
  std::vector<std::string> keys;
  if (key) keys.push_back(*key);
  if (url) {
    const Task<std::vector<std::string>> finding = url_keys.find(*url, exchange);
    keys = co_await finding;
    if (keys.empty())
      co_return exchange.fail(
          {404, "url_not_cached",
           "no cache key could be found for this URL; if a script makes the key, purge it by that key"});
  }
  std::int64_t total = 0;
  for (const PerWorker<Store> handle : stores.all()) {
    Store& store = exchange.local(handle);
    std::vector<Task<Store::Count>> purges;
    if (prefix) purges.push_back(store.purge_prefix(*prefix));
    for (const std::string& name : keys) {
      purges.push_back(store.purge(digest_name(name)));
      if (!needs_digest(name)) purges.push_back(store.purge(name));
    }
    for (const Task<Store::Count>& purging : purges) {
      const Store::Count count = co_await purging;
      if (!count) co_return exchange.fail(errors::redis_unavailable);
      total += *count;
    }
  }
  co_return exchange.respond_data({{"purged", total}});
}

}  // namespace

std::vector<AdminRoute> cache_routes(const StoreSet& stores, const Counts& counts, const UrlKeys& url_keys) {
  const std::vector<ApiField> purge_parameters{{"key", "string", "One key"},
                                               {"url", "string", "The key that a GET of this URL would have"},
                                               {"prefix", "string", "Every key that starts so; empty for all"}};
  const auto on_get = [&](AdminCall& call) { return totals(counts, !stores.all().empty(), call.exchange); };
  const auto on_delete = [&](AdminCall& call) { return purge(stores, url_keys, call); };
  return {{"GET", "cache", {"readCache", "This gateway's hits and misses"}, on_get},
          {"DELETE", "cache", {"purgeCache", "Purge on every gateway", purge_parameters}, on_delete}};
}

}  // namespace sluice::features::cache
