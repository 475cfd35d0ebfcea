#include "features/shortlink/link_events.hpp"

#include "sluice/base/crypto.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/net/deadline.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::shortlink {
namespace {

using Json = nlohmann::json;

constexpr Duration batch_interval{1000};
constexpr Duration longest_retry_delay{60'000};
constexpr Duration longest_wait_at_exit{2000};
constexpr std::size_t largest_batch = 1000;
constexpr std::size_t largest_batch_bytes = 512 * 1024;
constexpr std::size_t most_waiting_bytes = 16 * 1024 * 1024;
constexpr Metric lost_metric{"sluice_shortlink_lost_events_total", "lost_link_events",
                             "Events that never reached a shortlink_webhook."};

}  // namespace

struct LinkEvents::Queue {
  // A batch keeps its id and its events until it is accepted, so that the receiver can tell a repeat.
  struct Batch {
    std::string id = "msg_" + to_hex(random_bytes(12));
    Kind kind;
    std::vector<std::string> events;
    std::size_t bytes = 0;
    bool was_sent = false;
  };

  Queue(Loop& loop, const HttpUrl& url, std::string_view secret, std::shared_ptr<Counter> lost_events)
      : webhook(loop, url, secret, url.secure ? std::optional{TlsContext::for_client({})} : std::nullopt),
        lost(std::move(lost_events)) {}
  Queue(const Queue&) = delete;
  ~Queue() {
    for (const Batch& batch : batches) lost->add(std::ssize(batch.events));
    if (!batches.empty()) log(Level::error, "some events never reached the shortlink_webhook");
  }

  // Gives false at the first failure.
  Task<bool> send_waiting() {
    for (std::size_t left = batches.size(); left > 0; --left) {
      Batch& batch = batches.front();
      batch.was_sent = true;
      Json message{{"id", batch.id}, {"type", batch.kind == Kind::created ? "links.created" : "links.clicked"}};
      for (const std::string& event : batch.events) message["data"].push_back(Json::parse(event));
      const Fetched reply = co_await webhook.post(message);
      if (reply.status / 100 != 2) {
        if (error_log.allows())
          log(Level::error, "the shortlink_webhook failed, and will be tried again: {}", reply.outcome());
        co_return false;
      }
      bytes -= batch.bytes;
      batches.pop_front();
    }
    co_return true;
  }

  Task<> keep_sending(Loop& loop) {
    for (Duration delay = batch_interval; !batches.empty();) {
      co_await sleep_for(loop, delay);
      const bool is_sent = co_await send_waiting();
      delay = is_sent ? batch_interval : std::min(2 * delay, longest_retry_delay);
    }
  }

  static Task<> finish(Loop& loop, std::shared_ptr<Queue> queue) {
    const Task<bool> sending = queue->send_waiting();
    co_await with_deadline(loop, sending, Clock::now() + longest_wait_at_exit);
  }

  Webhook webhook;
  std::shared_ptr<Counter> lost;
  std::deque<Batch> batches;
  std::size_t bytes = 0;
  LogThrottle error_log;
};

PerWorker<LinkEvents> LinkEvents::of(const Directive& directive, Loader& loader) {
  const std::optional<HttpUrl> url = HttpUrl::parse(directive[0].text());
  if (!url) directive[0].fail_expecting("an http:// or https:// URL without a user, or off");
  const Options options{directive, 1, {"secret="}};
  const std::string secret = options.required("secret").text();
  if (signing_key(secret).value_or("").size() < 16)
    directive.fail("the secret must be at least 16 bytes, as text or as whsec_ and Base64");
  return loader.per_worker<LinkEvents>(sha256(directive[0].text() + ' ' + secret),
                                       [url, secret, lost = loader.metrics().series(lost_metric)](Worker& worker) {
                                         return std::make_shared<LinkEvents>(worker.loop(), *url, secret, lost);
                                       });
}

LinkEvents::LinkEvents(Loop& loop, const HttpUrl& url, std::string_view secret, std::shared_ptr<Counter> lost)
    : loop_(loop), queue_(std::make_shared<Queue>(loop, url, secret, std::move(lost))) {}

LinkEvents::~LinkEvents() {
  sending_ = {};
  if (!queue_->batches.empty()) loop_.detach(Queue::finish(loop_, queue_));
}

void LinkEvents::add(Kind kind, const Json& event) {
  std::string text = json_text(event);
  if (queue_->bytes + text.size() > most_waiting_bytes) return queue_->lost->add();
  std::deque<Queue::Batch>& batches = queue_->batches;
  const auto latest = std::ranges::find(batches.rbegin(), batches.rend(), kind, &Queue::Batch::kind);
  const bool has_room = latest != batches.rend() && !latest->was_sent && latest->events.size() < largest_batch &&
                        latest->bytes < largest_batch_bytes;
  Queue::Batch& batch = has_room ? *latest : batches.emplace_back(Queue::Batch{.kind = kind});
  batch.bytes += text.size();
  queue_->bytes += text.size();
  batch.events.push_back(std::move(text));
  if (!sending_.running()) sending_ = queue_->keep_sending(loop_);
}

}  // namespace sluice::features::shortlink
