#include "sluice/pipeline/feature.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "sluice/base/log.hpp"
#include "sluice/net/ocsp.hpp"
#include "sluice/net/periodic_job.hpp"
#include "sluice/net/tls.hpp"
#include "sluice/pipeline/certificates.hpp"
#include "sluice/pipeline/resolver_settings.hpp"
#include "sluice/upstream/fetch.hpp"

namespace sluice::features::ocsp_stapling {
namespace {

constexpr std::size_t largest_file = 64 * 1024 * 1024;
constexpr std::size_t largest_response = 64 * 1024;
constexpr Duration shortest_pause{1000};
constexpr Duration longest_retry = std::chrono::minutes{5};
constexpr Duration longest_refresh = std::chrono::hours{1};

// Keeps one certificate's staple current. The workers take turns, so the responder is asked once.
class Stapler {
 public:
  Stapler(std::shared_ptr<const TlsContext> context, Certificate certificate, Certificate issuer, HttpUrl responder,
          std::string shown)
      : context_(std::move(context)),
        certificate_(std::move(certificate)),
        issuer_(std::move(issuer)),
        responder_(std::move(responder)),
        shown_(std::move(shown)) {}

  static Task<> run(std::shared_ptr<Stapler> self, Loop& loop, Resolver resolver) {
    Dialer dialer{loop, self->responder_.server, std::move(resolver)};
    const std::string body = ocsp::make_request(self->certificate_, self->issuer_);
    const Fetch request{.host = self->responder_.authority,
                        .target = self->responder_.target,
                        .most_body_bytes = largest_response,
                        .fields = {{"Content-Type", "application/ocsp-request"}},
                        .body = body};
    while (true) {
      co_await self->turns_.wait_for_turn(loop, shortest_pause);
      if (Clock::now() < self->due_.load()) continue;
      self->due_ = Clock::now() + 2 * request.timeout;
      const Fetched answer = co_await fetch(dialer, request);
      self->due_ = Clock::now() + self->note(answer);
    }
  }

 private:
  // Returns the time until the next request. After a failure the old staple stays for as long as it is valid.
  Duration note(const Fetched& answer) {
    const ocsp::CheckedResponse checked = answer.status == 200
                                              ? ocsp::check_response(answer.body, certificate_, issuer_)
                                              : ocsp::CheckedResponse{answer.outcome()};
    if (checked.failure.empty()) {
      context_->staples().set(*certificate_, answer.body, Clock::now() + checked.valid_for);
      retry_ = shortest_pause;
      return std::min(checked.valid_for / 2, longest_refresh);
    }
    if (checked.is_revoked) context_->staples().set(*certificate_, "", {});
    log(Level::error, "cannot get an OCSP response for \"{}\": {}", shown_, checked.failure);
    return retry_.exchange(std::min(2 * retry_.load(), longest_retry));
  }

  std::shared_ptr<const TlsContext> context_;
  Certificate certificate_;
  Certificate issuer_;
  HttpUrl responder_;
  std::string shown_;
  PeriodicJob turns_;
  std::atomic<Instant> due_{};
  std::atomic<Duration> retry_{shortest_pause};
};

struct Running {
  Task<> task;
};

class OcspStapling final : public Feature {
 public:
  void declare(Registry& registry) override {
    // A fetched response is always verified, so "ssl_stapling_verify" has no effect.
    for (const auto* name : {"ssl_stapling", "ssl_stapling_file", "ssl_stapling_responder", "ssl_stapling_verify"})
      registry.directive({name, {"http", "server"}});
  }

  void compile(RouteBuilder& route) override {
    if (!route.flag("ssl_stapling", false) || route.block().name != "server" || !route.server_tls()) return;
    for (const Argument& file : route.block().inherited_words("ssl_certificate")) staple(file, route);
  }

  void start() override {
    for (const auto& [context, certificate, response] : from_files_)
      context->staples().set(*certificate, response, Instant::max());
  }

 private:
  void staple(const Argument& file, RouteBuilder& route) {
    Loader& loader = route.loader();
    const Directive& server = route.block();
    if (file == managed_certificate)
      return loader.warn(*server.inherited("ssl_stapling"), R"("ssl_stapling" has no effect for $acme_certificate)");
    std::vector<Certificate> chain = read_certificates(loader.read_file(file, largest_file));
    if (chain.empty()) return;
    const Certificate certificate = chain.front();
    if (const Argument* response = server.inherited_value("ssl_stapling_file")) {
      from_files_.emplace_back(route.server_tls(), certificate, loader.read_file(*response, largest_response));
      return;
    }
    const auto skip = [&](std::string_view cause) {
      loader.warn(*server.inherited("ssl_stapling"),
                  fmt::format(R"("ssl_stapling" has no effect for "{}": {})", file.shown(), cause));
    };
    const Argument* named = server.inherited_value("ssl_stapling_responder");
    const std::optional<HttpUrl> responder = HttpUrl::parse(named ? named->text() : ocsp::responder_of(certificate));
    if (named && (!responder || responder->secure)) named->fail_expecting("a URL that starts with http://");
    if (!responder || responder->secure) return skip("it names no OCSP responder");
    if (const Argument* trusted = server.inherited_value("ssl_trusted_certificate"))
      std::ranges::move(read_certificates(loader.read_file(*trusted, largest_file)), std::back_inserter(chain));
    const Certificate issuer = ocsp::find_issuer(certificate, chain);
    if (!issuer) return skip(R"(its issuer is neither in that file nor in "ssl_trusted_certificate")");

    const Resolver resolver = resolver_in(server);
    const std::string key = fmt::format("{} {}", fmt::ptr(route.server_tls().get()), file.text());
    const auto stapler = loader.shared<Stapler>(key, [&] {
      return std::make_shared<Stapler>(route.server_tls(), certificate, issuer, *responder, file.shown());
    });
    loader.per_worker<Running>(key + resolver.text(), [stapler, resolver](Worker& worker) {
      return std::make_shared<Running>(Running{Stapler::run(stapler, worker.loop(), resolver)});
    });
  }

  std::vector<std::tuple<std::shared_ptr<const TlsContext>, Certificate, std::string>> from_files_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<OcspStapling>(); }

}  // namespace sluice::features::ocsp_stapling
