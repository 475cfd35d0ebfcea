#include "upstream/health_check.hpp"

#include "sluice/base/crypto.hpp"
#include "sluice/base/log.hpp"
#include "sluice/base/text.hpp"
#include "sluice/net/periodic_job.hpp"
#include "sluice/upstream/fetch.hpp"
#include "sluice/upstream/tls_settings.hpp"

namespace sluice::upstream {
namespace {

struct CheckSettings {
  std::string uri = "/";
  std::string host;
  std::uint16_t port = 0;
  std::int64_t status = 0;  // A 0 accepts any 2xx or 3xx.
  Duration interval{5000};
  Duration timeout{2000};
  std::int64_t fails = 1;
  std::int64_t passes = 1;
  std::shared_ptr<const TlsContext> tls;
  std::string tls_name;
};

// What the workers share of one check of one server. It outlives a reload that changes only the rest of the upstream.
class Check {
 public:
  Check(std::string subject, std::shared_ptr<std::atomic<int>> failing_checks)
      : subject_(std::move(subject)), failing_checks_(std::move(failing_checks)) {}
  Check(const Check&) = delete;
  ~Check() { *failing_checks_ -= failing_ ? 1 : 0; }

  // Records a result, and returns whether a failing server has recovered.
  bool note(const Fetched& answer, const CheckSettings& settings) {
    const bool passed =
        settings.status != 0 ? answer.status == settings.status : answer.status >= 200 && answer.status < 400;
    const std::lock_guard lock{mutex_};
    opposite_results_ = passed == failing_ ? opposite_results_ + 1 : 0;
    if (opposite_results_ < (passed ? settings.passes : settings.fails)) return false;
    opposite_results_ = 0;
    failing_ = !passed;
    *failing_checks_ += passed ? -1 : 1;
    if (passed) log(Level::notice, "{} passes its health check", subject_);
    if (!passed) log(Level::error, "{} fails its health check: {}", subject_, answer.outcome());
    return passed;
  }

  PeriodicJob job;

 private:
  std::string subject_;
  std::shared_ptr<std::atomic<int>> failing_checks_;
  std::mutex mutex_;
  bool failing_ = false;
  std::int64_t opposite_results_ = 0;  // This counts consecutive results that disagree with `failing_`.
};

struct Checker {
  Task<> task;
};

Task<> keep_asking(Loop& loop, CheckSettings settings, std::shared_ptr<Group> upstream, std::size_t server,
                   std::shared_ptr<Check> check) {
  HostPort address = upstream->settings.servers[server].address;
  if (settings.port != 0) address.port = settings.port;
  Dialer dialer{loop, address, upstream->settings.servers[server].resolver};
  const Fetch request{settings.host, settings.uri, settings.tls.get(), settings.tls_name, settings.timeout};
  while (true) {
    co_await check->job.wait_for_turn(loop, settings.interval);
    const Fetched answer = co_await fetch(dialer, request);
    if (check->note(answer, settings)) upstream->servers[server].note_success();
  }
}

CheckSettings read_settings(const Options& options, const Group& upstream) {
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

void add_health_check(const Directive& directive, const std::shared_ptr<Group>& upstream, const Directive* proxy_pass,
                      Loader& loader) {
  const Options options{
      directive, 0, {"uri=", "host=", "port=", "scheme=", "status=", "interval=", "timeout=", "fails=", "passes="}};
  CheckSettings settings = read_settings(options, *upstream);
  std::string identity;
  for (const Argument& word : directive.args) identity += ' ' + word.text();
  const Argument* scheme = options.find("scheme");
  if (scheme ? scheme->one_of({"http", "https"}) == 1
             : proxy_pass && starts_with_ignoring_case((*proxy_pass)[0].text(), "https:")) {
    const UpstreamTls tls = UpstreamTls::read(proxy_pass ? *proxy_pass->parent : loader.http(), "proxy_", loader);
    settings.tls = tls.context;
    settings.tls_name = name_without_port((tls.name ? tls.name->constant() : std::nullopt).value_or(settings.host));
    identity += tls.identity + settings.tls_name;
  }
  const GroupSettings& group = upstream->settings;
  const std::string group_identity = sha256(group.identity());
  for (std::size_t i = 0; i < group.servers.size(); ++i) {
    if (group.servers[i].down) continue;
    const std::string key = group.name_of(i) + identity;
    const auto check = loader.shared<Check>(key, [&] {
      return std::make_shared<Check>(fmt::format("server {} of upstream \"{}\"", group.servers[i].shown, group.name),
                                     upstream->servers[i].failing_checks);
    });
    loader.per_worker<Checker>(group_identity + key, [settings, upstream, i, check](Worker& worker) {
      return std::make_shared<Checker>(Checker{keep_asking(worker.loop(), settings, upstream, i, check)});
    });
  }
}

}  // namespace sluice::upstream
