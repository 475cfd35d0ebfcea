#include "features/cache/writer.hpp"

#include "features/cache/keys.hpp"
#include "sluice/reply_tap.hpp"

namespace sluice::features::cache {
namespace {

class Write final : public ReplyTap {
 public:
  Write(Exchange& exchange, const std::vector<Template>& keys, Purger& purger) : ReplyTap(exchange), purger_(purger) {
    for (const Template& key : keys) {
      const std::string_view text = key.render(exchange);
      if (!text.empty() && text.size() <= longest_key) keys_.emplace_back(text);
    }
  }
  // It was cut off, and may have been carried out.
  ~Write() override {
    for (const std::string& key : keys_) purger_.owe(key);
  }

  Task<bool> write(std::string_view piece, bool last) override {
    if (!keys_.empty()) co_await end();
    const bool delivered = co_await pass_on(piece, last);
    co_return delivered;
  }

  Task<> end() {
    const int status = exchange().response.status;
    // An upstream that fails may have got as far as the change.
    const bool may_have_changed = status < 400 || (status >= 500 && exchange().was_forwarded);
    std::vector<Task<Purger::Count>> purges;
    for (std::string& key : std::exchange(keys_, {})) {
      if (may_have_changed) purges.push_back(purger_.purge(std::move(key)));
    }
    for (const Task<Purger::Count>& purge : purges) co_await purge;
  }

 private:
  Purger& purger_;
  std::vector<std::string> keys_;  // that have yet to be dealt with
};

class Writer final : public Handler {
 public:
  Writer(std::vector<Template> keys, bool spares_reads, PerWorker<Shelf> shelf, RouteBuilder::HandlerPtr content)
      : keys_(std::move(keys)), spares_reads_(spares_reads), shelf_(shelf), content_(std::move(content)) {}

  Step run(Exchange& exchange) const override {
    const std::string_view method = exchange.request.method;
    const bool is_read = spares_reads_ && (method == "GET" || method == "HEAD");
    return is_read || method == "OPTIONS" ? content_->run(exchange) : Step{run_and_invalidate(exchange)};
  }

 private:
  Task<Verdict> run_and_invalidate(Exchange& exchange) const {
    exchange.is_seen_through = true;
    Write write{exchange, keys_, exchange.local(shelf_).purger()};
    const Verdict verdict = co_await content_->run(exchange);
    co_await write.end();
    co_return verdict;
  }

  std::vector<Template> keys_;
  bool spares_reads_;
  PerWorker<Shelf> shelf_;
  RouteBuilder::HandlerPtr content_;
};

}  // namespace

RouteBuilder::HandlerPtr make_writer(std::vector<Template> keys, bool spares_reads, PerWorker<Shelf> shelf,
                                     RouteBuilder::HandlerPtr content) {
  return std::make_shared<Writer>(std::move(keys), spares_reads, shelf, std::move(content));
}

}  // namespace sluice::features::cache
