#include "features/cache/writer.hpp"

#include "features/cache/keys.hpp"
#include "sluice/reply_tap.hpp"

namespace sluice::features::cache {
namespace {

class Write final : public ReplyTap {
 public:
  using ReplyTap::ReplyTap;
  // It was cut off, and may have been carried out.
  ~Write() override {
    for (const auto& [purger, key] : keys_) purger->owe(key);
  }

  void add(Purger& purger, std::string_view key) {
    if (!key.empty() && key.size() <= longest_key) keys_.emplace_back(&purger, key);
  }

  Task<bool> write(std::string_view piece, bool last) override {
    std::vector<Task<Purger::Count>> purges;
    for (auto& [purger, key] : std::exchange(keys_, {})) {
      if (may_have_changed()) purges.push_back(purger->purge(std::move(key)));
    }
    for (const Task<Purger::Count>& purge : purges) co_await purge;
    const bool delivered = co_await pass_on(piece, last);
    co_return delivered;
  }

 private:
  // An upstream that fails may have got as far as the change, and an error page hides how it failed.
  bool may_have_changed() const {
    const int status = exchange().response.status;
    return status < 400 || (exchange().was_forwarded && (status >= 500 || exchange().detours.in_error_page));
  }

  std::vector<std::pair<Purger*, std::string>> keys_;  // that have yet to be dealt with
};

class Writer final : public Handler {
 public:
  Writer(std::vector<Template> keys, bool spares_reads, PerWorker<Shelf> shelf)
      : keys_(std::move(keys)), spares_reads_(spares_reads), shelf_(shelf) {}

  Step run(Exchange& exchange) const override {
    const bool is_read = spares_reads_ && exchange.request.is_get_or_head();
    if (is_read || exchange.request.method == "OPTIONS" || exchange.detours.is_probe) return Verdict::next;
    exchange.is_seen_through = true;
    std::optional<Write>& write = exchange.state<std::optional<Write>>();
    if (!write) write.emplace(exchange);
    for (const Template& key : keys_) write->add(exchange.local(shelf_).purger(), key.render(exchange));
    return Verdict::next;
  }

 private:
  std::vector<Template> keys_;
  bool spares_reads_;
  PerWorker<Shelf> shelf_;
};

}  // namespace

RouteBuilder::HandlerPtr make_writer(std::vector<Template> keys, bool spares_reads, PerWorker<Shelf> shelf) {
  return std::make_shared<Writer>(std::move(keys), spares_reads, shelf);
}

}  // namespace sluice::features::cache
