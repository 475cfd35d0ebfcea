#include "features/cache/invalidation_handler.hpp"

#include "features/cache/redis_keys.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::cache {
namespace {

class InvalidationFilter final : public BodyFilter {
 public:
  explicit InvalidationFilter(Exchange& exchange) : exchange_(exchange) {}
  // Keys remain only if the request ended without a reply. The backend may still have carried out the write.
  ~InvalidationFilter() override {
    for (const auto& [purger, key] : keys_) {
      purger->queue_retry(key);
      purger->purge_again_later(key);
    }
  }

  void add(Purger& purger, std::string name) {
    std::pair<Purger*, std::string> key{&purger, std::move(name)};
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
    std::vector<Task<Purger::Count>> purges;
    for (auto& [purger, key] : std::exchange(keys_, {})) {
      if (may_still_be_running()) purger->purge_again_later(key);
      if (may_have_changed()) purges.push_back(purger->purge(std::move(key)));
    }
    for (const Task<Purger::Count>& one : purges) co_await one;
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
  std::vector<std::pair<Purger*, std::string>> keys_;  // These keys have not been purged yet.
};

class InvalidationHandler final : public Handler {
 public:
  InvalidationHandler(std::vector<Template> keys, bool skips_reads, const StoreSet& store_set)
      : keys_(std::move(keys)), skips_reads_(skips_reads), store_set_(store_set) {}

  Step run(Exchange& exchange) const override {
    const bool is_read = skips_reads_ && exchange.request.is_get_or_head();
    if (is_read || exchange.request.method == "OPTIONS") return Verdict::next;
    exchange.ignore_client_abort = true;
    std::optional<InvalidationFilter>& filter = exchange.state<std::optional<InvalidationFilter>>();
    if (!filter) exchange.reply.add_filter(FilterStage::commit, filter.emplace(exchange));
    for (const Template& key : keys_) {
      for (const std::string& name : names_of(key, exchange)) {
        for (const auto& [identity, store] : store_set_.stores) filter->add(exchange.local(store).purger(), name);
      }
    }
    return Verdict::next;
  }

 private:
  // The names under which the key may be stored. The same text may be secret in one location's key and plain in
  // another's.
  std::vector<std::string> names_of(const Template& key, Exchange& exchange) const {
    const std::string_view text = key.render(exchange);
    if (text.empty() || text.size() > longest_key) return {};
    const bool is_secret = (key.sources() & source::credential) != 0;
    if (needs_digest(text) || (is_secret && !store_set_.has_plain_keys)) return {digest_name(text)};
    if (is_secret || store_set_.has_secret_keys) return {digest_name(text), std::string{text}};
    return {std::string{text}};
  }

  std::vector<Template> keys_;
  bool skips_reads_;
  const StoreSet& store_set_;
};

}  // namespace

RouteBuilder::HandlerPtr make_invalidation_handler(std::vector<Template> keys, bool skips_reads,
                                                   const StoreSet& store_set) {
  return std::make_shared<InvalidationHandler>(std::move(keys), skips_reads, store_set);
}

}  // namespace sluice::features::cache
