#include "features/otel/exporter.hpp"

#include <boost/endian/conversion.hpp>

#include "sluice/base/crypto.hpp"
#include "sluice/net/deadline.hpp"
#include "sluice/pipeline/resolver_settings.hpp"

namespace sluice::features::otel {
namespace {

constexpr Duration export_timeout{10'000};
constexpr Duration longest_wait_at_exit{2000};
constexpr std::size_t largest_batch_bytes = 2 * 1024 * 1024;
constexpr std::size_t grpc_prefix_size = 5;
constexpr Metric spans_metric{"sluice_otel_spans_total", "otel_spans", "Spans that were exported or dropped."};

}  // namespace

struct Exporter::Settings {
  HttpUrl url;
  bool is_grpc = true;
  std::optional<TlsContext> tls;
  Resolver resolver;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string resource;
  Duration interval{5000};
  std::size_t batch_size = 512;
  std::size_t batch_count = 4;
  std::shared_ptr<Counter> exported;
  std::shared_ptr<Counter> dropped;
};

class Exporter::Queue {
 public:
  Queue(Loop& loop, std::shared_ptr<const Settings> given)
      : settings(std::move(given)), dialer_(loop, settings->url.server, settings->resolver) {}
  Queue(const Queue&) = delete;
  ~Queue() {
    for (const Batch& batch : batches_) settings->dropped->add(static_cast<std::int64_t>(batch.count));
  }

  bool empty() const { return batches_.empty(); }
  bool has_a_closed_batch() const { return !empty() && batches_.front().is_closed; }

  void add(const Span& span) {
    if (empty() || batches_.back().is_closed) {
      if (batches_.size() == settings->batch_count) return settings->dropped->add();
      batches_.emplace_back();
    }
    Batch& batch = batches_.back();
    append_span(batch.spans, span);
    batch.is_closed = ++batch.count == settings->batch_size || batch.spans.size() >= largest_batch_bytes;
  }

  void close_last_batch() {
    if (!empty()) batches_.back().is_closed = true;
  }

  // Also sends any batches that fill meanwhile.
  Task<> send_closed_batches() {
    while (has_a_closed_batch()) {
      const auto count = static_cast<std::int64_t>(batches_.front().count);
      const std::int64_t accepted = co_await send(batches_.front());
      settings->exported->add(accepted);
      settings->dropped->add(count - accepted);
      batches_.pop_front();
    }
  }

  static Task<> finish(Loop& loop, std::shared_ptr<Queue> queue) {
    queue->close_last_batch();
    const Task<> sending = queue->send_closed_batches();
    co_await with_deadline(loop, sending, Clock::now() + longest_wait_at_exit);
  }

  const std::shared_ptr<const Settings> settings;

 private:
  struct Batch {
    std::string spans;
    std::size_t count = 0;
    bool is_closed = false;
  };

  // Gives the number of spans that the collector took.
  Task<std::int64_t> send(const Batch& batch) {
    const bool is_grpc = settings->is_grpc;
    std::string body = encode_request(settings->resource, batch.spans);
    if (is_grpc) {
      unsigned char prefix[grpc_prefix_size] = {};
      boost::endian::store_big_u32(prefix + 1, static_cast<std::uint32_t>(body.size()));
      body.insert(0, reinterpret_cast<const char*>(prefix), sizeof prefix);
    }
    Fetch request{.host = settings->url.authority,
                  .target = settings->url.target,
                  .tls = settings->tls ? &*settings->tls : nullptr,
                  .tls_name = settings->url.server.host,
                  .timeout = export_timeout,
                  .most_body_bytes = 64 * 1024,
                  .body = body,
                  .uses_http2 = is_grpc};
    for (const auto& [name, value] : settings->headers) request.fields.push_back({name, value});
    const Fetched reply = co_await fetch(dialer_, request);

    const auto count = static_cast<std::int64_t>(batch.count);
    if (reply.status / 100 == 2 && (!is_grpc || reply.field("grpc-status") == "0")) {
      const std::string_view response =
          std::string_view{reply.body}.substr(is_grpc ? std::min(grpc_prefix_size, reply.body.size()) : 0);
      const std::int64_t rejected = std::clamp<std::int64_t>(rejected_spans(response), 0, count);
      if (rejected > 0 && error_log_.allows()) log(Level::error, "the collector rejected {} spans", rejected);
      co_return count - rejected;
    }
    if (error_log_.allows()) {
      log(Level::error, "spans were dropped, because the collector failed: {}",
          reply.status == 200 && !reply.field("grpc-status").empty()
              ? fmt::format("gRPC status {:.8} {:.200}", reply.field("grpc-status"), reply.field("grpc-message"))
              : reply.outcome());
    }
    co_return 0;
  }

  Dialer dialer_;
  std::deque<Batch> batches_;
  LogThrottle error_log_;
};

namespace {

std::string read_resource(const Directive& http) {
  const Argument* service = http.value("otel_service_name");
  std::map<std::string_view, std::string_view> named{{"service.name", "unknown_service:sluice"}};
  for (const Directive* attribute : http.all("otel_resource_attr"))
    named[(*attribute)[0].text()] = (*attribute)[1].text();
  if (service) named["service.name"] = service->text();
  std::vector<Attribute> attributes;
  attributes.reserve(named.size());
  for (const auto& [name, value] : named) attributes.push_back({name, value});
  return encode_resource(attributes);
}

void read_endpoint(const Directive& block, Exporter::Settings& settings, Loader& loader) {
  const Argument* endpoint = block.value("endpoint");
  if (!endpoint) block.fail(R"("otel_exporter" needs an "endpoint")", "endpoint");
  const std::optional<HttpUrl> url =
      HttpUrl::parse((endpoint->text().find("://") == std::string::npos ? "http://" : "") + endpoint->text());
  if (!url)
    endpoint->fail_expecting("an address such as collector:4317, or a URL such as https://collector:4318/v1/traces");
  settings.url = *url;
  settings.is_grpc = url->target == "/";
  if (settings.is_grpc) settings.url.target = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
  settings.headers = {{"Content-Type", settings.is_grpc ? "application/grpc" : "application/x-protobuf"}};
  if (settings.is_grpc) settings.headers.emplace_back("TE", "trailers");
  if (!url->secure) return;
  TlsSettings tls;
  if (const Argument* file = block.value("trusted_certificate")) tls.trusted = {loader.input_path(*file)};
  try {
    settings.tls = TlsContext::for_client(tls);
  } catch (const std::runtime_error& error) {
    block.fail(error.what());
  }
}

}  // namespace

PerWorker<Exporter> Exporter::of(const Directive& block, Loader& loader) {
  const auto settings = std::make_shared<Settings>();
  read_endpoint(block, *settings, loader);
  for (const Directive* header : block.all("header"))
    settings->headers.emplace_back((*header)[0].field_name(), (*header)[1].text());
  if (const Argument* given = block.value("interval"); given && (settings->interval = given->duration()) == Duration{0})
    given->fail_expecting("a time above 0");
  if (const Argument* given = block.value("batch_size")) settings->batch_size = given->integer(1, 100'000);
  if (const Argument* given = block.value("batch_count")) settings->batch_count = given->integer(1, 1000);
  settings->resolver = resolver_in(loader.http());
  settings->resource = read_resource(loader.http());
  settings->exported = loader.metrics().series(spans_metric, {{"result", "exported"}});
  settings->dropped = loader.metrics().series(spans_metric, {{"result", "dropped"}});
  // Each configuration has its own, and sends what it has left when it ends.
  return loader.per_worker<Exporter>(to_hex(random_bytes(16)), [settings](Worker& worker) {
    return std::make_shared<Exporter>(worker.loop(), settings);
  });
}

Exporter::Exporter(Loop& loop, std::shared_ptr<const Settings> settings)
    : loop_(loop), queue_(std::make_shared<Queue>(loop, std::move(settings))), timer_(loop, [this] {
        is_timer_set_ = false;
        // A full batch sets the timer early, and the batch behind it must still be left to fill.
        if (!queue_->has_a_closed_batch()) queue_->close_last_batch();
        if (!sending_.running()) sending_ = queue_->send_closed_batches();
        if (!queue_->empty()) send_soon(queue_->settings->interval);
      }) {}

Exporter::~Exporter() {
  sending_ = {};
  if (!queue_->empty()) loop_.detach(Queue::finish(loop_, queue_));
}

void Exporter::send_soon(Duration delay) {
  is_timer_set_ = true;
  timer_.set(delay);
}

void Exporter::add(const Span& span) {
  queue_->add(span);
  if (queue_->has_a_closed_batch() && !sending_.running()) {
    send_soon(Duration{0});
  } else if (!is_timer_set_) {
    send_soon(queue_->settings->interval);
  }
}

void Exporter::count_dropped(std::size_t spans) { queue_->settings->dropped->add(static_cast<std::int64_t>(spans)); }

}  // namespace sluice::features::otel
