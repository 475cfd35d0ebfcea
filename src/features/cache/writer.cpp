#include "features/cache/writer.hpp"

#include "features/cache/keys.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::cache {
namespace {

class Write final : public BodyFilter {
 public:
  explicit Write(Exchange& exchange) : exchange_(exchange) {}
  // It was cut off, and may have been carried out.
  ~Write() override {
    for (const auto& [purger, key] : keys_) {
      purger->owe(key);
      purger->purge_again_later(key);
    }
  }

  void add(Purger& purger, std::string name) {
    std::pair<Purger*, std::string> key{&purger, std::move(name)};
    if (std::ranges::count(keys_, key) == 0) keys_.push_back(std::move(key));
  }

  Task<bool> write(Piece piece) override { return keys_.empty() ? next().write(piece) : purge_then_write(piece); }

 private:
  Task<bool> purge_then_write(Piece piece) {
    std::vector<Task<Purger::Count>> purges;
    for (auto& [purger, key] : std::exchange(keys_, {})) {
      if (may_still_be_running()) purger->purge_again_later(key);
      if (may_have_changed()) purges.push_back(purger->purge(std::move(key)));
    }
    for (const Task<Purger::Count>& purge : purges) co_await purge;
    const bool delivered = co_await next().write(piece);
    co_return delivered;
  }

  // An upstream that fails may have got as far as the change, and an error page hides how it failed.
  bool may_have_changed() const {
    const Exchange& write = exchange_;
    const int status = write.response.status;
    return status < 400 || write.backend.earlier_outcome ||
           (write.backend.was_reached && (status >= 500 || write.routing.in_error_page));
  }

  bool may_still_be_running() const {
    const Exchange& write = exchange_;
    const std::optional<BackendOutcome> outcome =
        write.backend.earlier_outcome ? write.backend.earlier_outcome : write.backend_outcome();
    return outcome && outcome->broke_off;
  }

  Exchange& exchange_;
  std::vector<std::pair<Purger*, std::string>> keys_;  // that have yet to be dealt with
};

class Writer final : public Handler {
 public:
  Writer(std::vector<Template> keys, bool spares_reads, const Places& places)
      : keys_(std::move(keys)), spares_reads_(spares_reads), places_(places) {}

  Step run(Exchange& exchange) const override {
    const bool is_read = spares_reads_ && exchange.request.is_get_or_head();
    if (is_read || exchange.request.method == "OPTIONS") return Verdict::next;
    exchange.ignore_client_abort = true;
    std::optional<Write>& write = exchange.state<std::optional<Write>>();
    if (!write) exchange.reply.add_filter(FilterStage::commit, write.emplace(exchange));
    for (const Template& key : keys_) {
      for (const std::string& name : names_of(key, exchange)) {
        for (const auto& [identity, shelf] : places_.shelves) write->add(exchange.local(shelf).purger(), name);
      }
    }
    return Verdict::next;
  }

 private:
  // One template may give the same text from a secret as another does without one.
  std::vector<std::string> names_of(const Template& key, Exchange& exchange) const {
    const std::string_view text = key.render(exchange);
    if (text.empty() || text.size() > longest_key) return {};
    const bool is_secret = (key.sources() & source::credential) != 0;
    if (needs_digest(text) || (is_secret && !places_.has_plain_keys)) return {digest_name(text)};
    if (is_secret || places_.has_secret_keys) return {digest_name(text), std::string{text}};
    return {std::string{text}};
  }

  std::vector<Template> keys_;
  bool spares_reads_;
  const Places& places_;
};

}  // namespace

RouteBuilder::HandlerPtr make_writer(std::vector<Template> keys, bool spares_reads, const Places& places) {
  return std::make_shared<Writer>(std::move(keys), spares_reads, places);
}

}  // namespace sluice::features::cache
