#include "features/cache/invalidation_handler.hpp"

#include <iterator>

#include "features/cache/key_names.hpp"
#include "features/cache/redis_keys.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::cache {
namespace {

class InvalidationFilter final : public BodyFilter {
 public:
  explicit InvalidationFilter(Exchange& exchange) : exchange_(exchange) {}
  // Keys remain only if the request ended without a reply. The backend may still have carried out the write.
  ~InvalidationFilter() override {
    for (const auto& [store, key] : keys_) {
      store->purge_in_background(key);
      store->purge_again_later(key);
    }
  }

  void add(Store& store, std::string name) {
    std::pair<Store*, std::string> key{&store, std::move(name)};
    if (std::ranges::count(keys_, key) == 0) keys_.push_back(std::move(key));
  }

  Task<bool> write(Piece piece) override {
    if (!keys_.empty()) co_await purge();
    co_return co_await next().write(piece);
  }

  Task<bool> write_file(FileRange range, bool last) override {
    if (!keys_.empty()) co_await purge();
    const Task<bool> sending = next().write_file(std::move(range), last);
    co_return co_await sending;
  }

 private:
  Task<> purge() {
    std::vector<Task<Store::Count>> purges;
    for (auto& [store, key] : std::exchange(keys_, {})) {
      if (may_still_be_running()) store->purge_again_later(key);
      if (may_have_changed()) purges.push_back(store->purge(std::move(key)));
    }
    for (const Task<Store::Count>& one : purges) co_await one;
  }

  // A backend that failed may already have made the change, and an error page hides the backend's status.
  bool may_have_changed() const {
    const int status = exchange_.response.status;
    return status < 400 || exchange_.backend.earlier_outcome ||
           (exchange_.backend.was_reached && (status >= 500 || exchange_.routing.in_error_page));
  }

  bool may_still_be_running() const {
    const std::optional<BackendOutcome> outcome =
        exchange_.backend.earlier_outcome ? exchange_.backend.earlier_outcome : exchange_.backend_outcome();
    return outcome && outcome->broke_off;
  }

  Exchange& exchange_;
  std::vector<std::pair<Store*, std::string>> keys_;  // These keys have not been purged yet.
};

class InvalidationHandler final : public Handler {
 public:
  InvalidationHandler(std::vector<InvalidatedKey> keys, std::vector<std::string_view> reading_methods,
                      const StoreSet& store_set)
      : keys_(std::move(keys)), reading_methods_(std::move(reading_methods)), store_set_(store_set) {}

  Step run(Exchange& exchange) const override {
    if (std::ranges::count(reading_methods_, exchange.request.method) > 0) return Verdict::next;
    exchange.ignore_client_abort = true;
    std::optional<InvalidationFilter>& filter = exchange.state<std::optional<InvalidationFilter>>();
    if (!filter) exchange.reply.add_filter(FilterStage::commit, filter.emplace(exchange));
    for (const InvalidatedKey& key : keys_) {
      for (const std::string& name : names_as_read(key, exchange)) {
        if (key.is_in_redis) {
          for (const auto& [identity, store] : store_set_.in_redis) filter->add(exchange.local(store), name);
        }
        if (key.is_on_disk) {
          for (const PerWorker<Store> store : store_set_.on_disk) filter->add(exchange.local(store), name);
        }
      }
    }
    return Verdict::next;
  }

 private:
  // A key may hold $request_method, and the entries to purge are those of GET and HEAD.
  std::vector<std::string> names_as_read(const InvalidatedKey& key, Exchange& exchange) const {
    std::vector<std::string> names;
    try {
      for (const std::string_view method : {"GET", "HEAD"}) {
        std::string text;
        for (const Template::Part& part : key.text.parts()) {
          const bool is_method = part.variable && part.variable->name == "request_method";
          text += is_method ? method : Template{{part}}.render(exchange);
        }
        std::ranges::move(names_of(text, key.text.sources()), std::back_inserter(names));
      }
    } catch (const BadInput&) {
      // `proxy_cache` stores nothing under an ambiguous key, and refuses no request for it.
      if (key.is_in_redis) throw;
    }
    return names;
  }
  // The names under which the key may be stored. The same text may be secret in one location's key and plain in
  // another's.
  std::vector<std::string> names_of(std::string_view text, Sources sources) const {
    if (text.empty() || text.size() > longest_key) return {};
    const bool is_secret = (sources & source::credential) != 0;
    if (needs_digest(text) || (is_secret && !store_set_.has_plain_keys)) return {digest_name(text)};
    if (is_secret || store_set_.has_secret_keys) return {digest_name(text), std::string{text}};
    return {std::string{text}};
  }

  std::vector<InvalidatedKey> keys_;
  std::vector<std::string_view> reading_methods_;
  const StoreSet& store_set_;
};

}  // namespace

RouteBuilder::HandlerPtr make_invalidation_handler(std::vector<InvalidatedKey> keys,
                                                   std::vector<std::string_view> reading_methods,
                                                   const StoreSet& store_set) {
  return std::make_shared<InvalidationHandler>(std::move(keys), std::move(reading_methods), store_set);
}

}  // namespace sluice::features::cache
