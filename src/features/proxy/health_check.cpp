#include "features/proxy/health_check.hpp"

#include <list>

#include "sluice/fetch.hpp"
#include "sluice/log.hpp"

namespace sluice::features::proxy {
namespace {

struct CheckSettings {
  std::string uri = "/";
  std::string host;
  std::uint16_t port = 0;
  std::int64_t status = 0;  // 0 for any 2xx or 3xx
  Duration interval{5000};
  Duration timeout{2000};
  std::int64_t fails = 1;
  std::int64_t passes = 1;
  std::shared_ptr<const TlsContext> tls;
  std::string tls_name;
};

// What the workers share of one check.
class Check {
 public:
  Check(CheckSettings given, std::shared_ptr<Upstream> checked)
      : settings(std::move(given)), upstream(std::move(checked)), records_(upstream->servers.size()) {}
  Check(const Check&) = delete;

  ~Check() {
    for (std::size_t i = 0; i < records_.size(); ++i)
      upstream->servers[i].failing_checks -= records_[i].failing ? 1 : 0;
  }

  // Whether it falls to the caller to ask this server now.
  bool claim(std::size_t server) {
    const std::lock_guard lock{mutex_};
    const Instant now = Clock::now();
    if (now < records_[server].due) return false;
    records_[server].due = now + settings.interval;
    return true;
  }

  Duration time_until_due(std::size_t server) {
    const std::lock_guard lock{mutex_};
    return std::chrono::ceil<Duration>(records_[server].due - Clock::now());
  }

  void note(std::size_t server, const Fetched& answer) {
    const bool passed =
        settings.status != 0 ? answer.status == settings.status : answer.status >= 200 && answer.status < 400;
    const std::lock_guard lock{mutex_};
    Record& record = records_[server];
    record.contrary = passed == record.failing ? record.contrary + 1 : 0;
    if (record.contrary < (passed ? settings.passes : settings.fails)) return;
    record = {record.due, !passed};
    upstream->servers[server].failing_checks += passed ? -1 : 1;
    const std::string subject =
        fmt::format("server {} of upstream \"{}\"", upstream->settings.servers[server].shown, upstream->settings.name);
    if (passed) {
      upstream->servers[server].note_success();
      log(Level::notice, "{} passes its health check", subject);
    } else {
      log(Level::error, "{} fails its health check: {}", subject,
          answer.status == 0 ? answer.failure : fmt::format("status {}", answer.status));
    }
  }

  const CheckSettings settings;
  const std::shared_ptr<Upstream> upstream;

 private:
  struct Record {
    Instant due;
    bool failing = false;
    std::int64_t contrary = 0;  // results in a row that disagree with `failing`
  };

  std::mutex mutex_;
  std::vector<Record> records_;
};

class Checker {
 public:
  Checker(Loop& loop, std::shared_ptr<Check> check) : loop_(loop), check_(std::move(check)) {
    const auto& servers = check_->upstream->settings.servers;
    for (std::size_t i = 0; i < servers.size(); ++i) {
      if (!servers[i].down) tasks_.push_back(keep_asking(i));
    }
  }

 private:
  Task<> keep_asking(std::size_t server) {
    const CheckSettings& settings = check_->settings;
    HostPort address = check_->upstream->settings.servers[server].address;
    if (settings.port != 0) address.port = settings.port;
    Dialer dialer{loop_, address};
    const Fetch request{settings.host, settings.uri, settings.tls.get(), settings.tls_name, settings.timeout};
    while (true) {
      if (check_->claim(server)) {
        const Fetched answer = co_await fetch(dialer, request);
        check_->note(server, answer);
      }
      co_await sleep_for(loop_, check_->time_until_due(server));
    }
  }

  Loop& loop_;
  std::shared_ptr<Check> check_;
  std::list<Task<>> tasks_;
};

CheckSettings read_settings(const Directive& directive, const Upstream& upstream) {
  const Options options{
      directive, 0, {"uri=", "host=", "port=", "status=", "interval=", "timeout=", "fails=", "passes="}};
  CheckSettings settings{.host = upstream.settings.name.starts_with("unix:") ? "localhost" : upstream.settings.name};
  if (const Argument* uri = options.find("uri")) {
    if (!uri->text().starts_with('/')) uri->fail_expecting(R"(a path that starts with "/")");
    settings.uri = uri->text();
  }
  if (const Argument* host = options.find("host")) settings.host = host->text();
  if (const Argument* port = options.find("port")) settings.port = static_cast<std::uint16_t>(port->integer(1, 65535));
  if (const Argument* status = options.find("status")) settings.status = status->integer(200, 599);
  if (const Argument* count = options.find("fails")) settings.fails = count->integer(1, 1000);
  if (const Argument* count = options.find("passes")) settings.passes = count->integer(1, 1000);
  for (const auto& [name, time] :
       {std::pair{"interval", &settings.interval}, std::pair{"timeout", &settings.timeout}}) {
    const Argument* given = options.find(name);
    if (given && (*time = given->duration()) < Duration{10}) given->fail_expecting("a time of at least 10ms");
  }
  return settings;
}

}  // namespace

void add_health_check(const Directive& directive, const std::shared_ptr<Upstream>& upstream, const UpstreamTls* tls,
                      Loader& loader) {
  CheckSettings settings = read_settings(directive, *upstream);
  std::string identity = upstream->settings.identity();
  for (const Argument& word : directive.args) identity += ' ' + word.text();
  if (tls) {
    settings.tls = tls->context;
    settings.tls_name = name_without_port((tls->name ? tls->name->constant() : std::nullopt).value_or(settings.host));
    identity += tls->identity + settings.tls_name;
  }
  const auto check =
      loader.shared<Check>(identity, [&] { return std::make_shared<Check>(std::move(settings), upstream); });
  loader.per_worker<Checker>(identity,
                             [check](Worker& worker) { return std::make_shared<Checker>(worker.loop(), check); });
}

}  // namespace sluice::features::proxy
