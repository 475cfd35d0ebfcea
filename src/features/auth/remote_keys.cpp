#include "features/auth/remote_keys.hpp"

#include "sluice/base/crypto.hpp"
#include "sluice/base/log.hpp"

namespace sluice::features::auth {
namespace {

constexpr Duration default_refresh{300'000};
constexpr Duration default_max_stale = std::chrono::hours{24};
constexpr Duration retry_without_keys{1000};
constexpr Duration retry_with_keys{10'000};
// Fetches on demand are rate limited, because anyone can send a token with a made-up key id.
constexpr Duration on_demand_interval{5000};

}  // namespace

PerWorker<RemoteKeys> RemoteKeys::of(const Directive& directive, Loader& loader) {
  const Options options{directive, 1, {"refresh=", "max_stale=", "trusted_certificate="}};
  const std::optional<HttpUrl> url = HttpUrl::parse(directive[0].text());
  if (!url) directive[0].fail_expecting("an http:// or https:// URL");
  Source source{*url, directive[0].shown(), default_refresh, default_max_stale};
  if (const Argument* refresh = options.find("refresh")) {
    source.refresh = refresh->duration();
    if (source.refresh < Duration{100}) refresh->fail_expecting("a time of at least 100ms");
  }
  if (const Argument* max_stale = options.find("max_stale")) source.max_stale = max_stale->duration();
  std::string identity = fmt::format("{} {} {}", directive[0].text(), source.refresh.count(), source.max_stale.count());
  TlsSettings tls;
  if (const Argument* trusted = options.find("trusted_certificate")) {
    identity += sha256(loader.read_file(*trusted, KeySet::max_bytes));
    tls.trusted = {loader.input_path(*trusted)};
  }
  try {
    if (url->secure) source.tls = TlsContext::for_client(tls);
  } catch (const std::runtime_error& error) {
    directive.fail(error.what());
  }
  source.failing = loader.shared<std::atomic<bool>>(identity, [] { return std::make_shared<std::atomic<bool>>(); });
  return loader.per_worker<RemoteKeys>(
      identity, [source](Worker& worker) { return std::make_shared<RemoteKeys>(worker.loop(), source); });
}

RemoteKeys::RemoteKeys(Loop& loop, Source source)
    : source_(std::move(source)),
      dialer_(loop, source_.url.server),
      // Waiters are resumed outside the fetching task, because a waiter may start the next fetch.
      wake_waiters_(loop,
                    [this] {
                      for (Completion<bool>& waiter : std::exchange(waiters_, {})) waiter.complete(true);
                    }),
      next_fetch_(loop, [this] { start_fetch(); }),
      too_stale_(loop, [this] { keys_.reset(); }) {
  start_fetch();
}

void RemoteKeys::start_fetch() {
  if (!fetcher_.running()) fetcher_ = fetch_keys();
}

Task<> RemoteKeys::refresh_on_demand() {
  if (!fetcher_.running() && Clock::now() < next_on_demand_at_) co_return;
  Pending<bool> fetched;
  waiters_.emplace_back(fetched);
  if (!fetcher_.running()) next_on_demand_at_ = Clock::now() + on_demand_interval;
  start_fetch();
  co_await fetched;
}

Task<> RemoteKeys::fetch_keys() {
  const Fetch request{.host = source_.url.authority,
                      .target = source_.url.target,
                      .tls = source_.tls ? &*source_.tls : nullptr,
                      .tls_name = source_.url.server.host,
                      .most_body_bytes = KeySet::max_bytes};
  const Fetched fetched = co_await fetch(dialer_, request);
  const std::string failure = update_keys(fetched);
  const bool fails = !failure.empty();
  if (!fails) too_stale_.cancel();
  if (fails && !is_stale_) too_stale_.set(source_.max_stale);
  is_stale_ = fails;
  if (source_.failing->exchange(fails) != fails) {
    if (fails) log(Level::error, "cannot get the keys at {}: {}", source_.shown, failure);
    if (!fails) log(Level::notice, "got the keys at {}", source_.shown);
  }
  next_fetch_.set(std::min(source_.refresh, !fails ? forever : keys_ ? retry_with_keys : retry_without_keys));
  wake_waiters_.schedule();
}

// Replaces the keys with the fetched ones. Returns an error message, which is empty on success.
std::string RemoteKeys::update_keys(const Fetched& fetched) {
  if (fetched.status != 200) return fetched.outcome();
  try {
    keys_ = std::make_unique<KeySet>(fetched.body, true);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "";
}

}  // namespace sluice::features::auth
