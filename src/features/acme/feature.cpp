#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "features/acme/challenges.hpp"
#include "features/acme/earlier_certificates.hpp"
#include "features/acme/renewal.hpp"
#include "sluice/base/log.hpp"
#include "sluice/base/task_group.hpp"
#include "sluice/pipeline/certificates.hpp"

namespace sluice::features::acme {
namespace {

using Certificates = std::vector<std::shared_ptr<ManagedCertificate>>;

constexpr std::size_t most_identifiers = 100;
constexpr std::size_t most_checks_at_once = 8;
constexpr Duration scan_interval{250};

// One worker's share of the checks. Whichever worker finds a certificate due first takes it.
class Renewer {
 public:
  Renewer(Loop& loop, std::shared_ptr<Redis> redis, Certificates certificates)
      : loop_(loop), redis_(std::move(redis)), certificates_(std::move(certificates)), scanning_(scan()) {}

 private:
  // Makes the certificate due again even if the check is cancelled.
  struct Turn {
    ~Turn() { certificate.next_check = Clock::now() + delay; }

    ManagedCertificate& certificate;
    Duration delay{1000};
  };

  Task<> check(ManagedCertificate& certificate) {
    Turn turn{certificate};
    turn.delay = co_await renew_if_due(loop_, *redis_, certificate);
  }

  Task<> scan() {
    while (true) {
      for (const auto& certificate : certificates_) {
        while (checks_.size() >= most_checks_at_once) co_await sleep_for(loop_, Duration{10});
        Instant due = certificate->next_check;
        if (due <= Clock::now() && certificate->next_check.compare_exchange_strong(due, Instant::max()))
          checks_.spawn(check(*certificate));
      }
      co_await sleep_for(loop_, scan_interval);
    }
  }

  Loop& loop_;
  std::shared_ptr<Redis> redis_;
  Certificates certificates_;
  TaskGroup checks_;
  Task<> scanning_;
};

class PresentCertificate final : public TlsHook {
 public:
  PresentCertificate(std::shared_ptr<const ManagedCertificate> certificate,
                     std::shared_ptr<const EarlierCertificates> earlier, bool has_another)
      : certificate_(std::move(certificate)), earlier_(std::move(earlier)), has_another_(has_another) {}

  Task<bool> run(TlsHandshake& handshake) const override {
    std::shared_ptr<const Issued> issued = certificate_->current();
    if (!issued)
      issued = earlier_->find(handshake.server_name.empty() ? certificate_->identifiers[0] : handshake.server_name);
    co_return issued ? issued->identity.apply_to(handshake.stream.tls()) : has_another_;
  }

 private:
  std::shared_ptr<const ManagedCertificate> certificate_;
  std::shared_ptr<const EarlierCertificates> earlier_;
  bool has_another_;
};

bool is_host_name(std::string_view text) {
  const auto allowed = [](char c) { return is_letter(c) || is_digit(c) || c == '-' || c == '.'; };
  return !text.empty() && text.size() <= 253 && !text.starts_with('.') && std::ranges::all_of(text, allowed);
}

// The names are sorted, so that their order in the configuration does not lead to another certificate.
std::vector<std::string> read_identifiers(const Directive& directive, std::vector<Argument> words, Loader& loader) {
  const bool are_listed = !words.empty();
  if (!are_listed) words = directive.parent->inherited_words("server_name");
  std::set<std::string> names;
  for (const Argument& word : words) {
    // ".example.com" also names the domain itself.
    std::string name = lower_case(word.text().substr(!are_listed && word.text().starts_with('.') ? 1 : 0));
    if (name.ends_with('.')) name.pop_back();
    const std::optional<IpAddress> address = IpAddress::parse(name);
    if (address || is_host_name(name)) names.insert(address ? address->text() : name);
    if (address || is_host_name(word.text())) continue;
    if (are_listed) word.fail_expecting("a host's name in ASCII or an IP address, with no wildcard");
    loader.warn(directive, fmt::format(R"(the certificate cannot cover all of the server name "{}")", word.shown()));
  }
  if (names.empty() || names.size() > most_identifiers)
    directive.fail("a certificate needs from 1 to 100 names, here or in \"server_name\"");
  return {names.begin(), names.end()};
}

bool listens_for_tls(const Directive& server) {
  return std::ranges::any_of(server.all("listen"), [](const Directive* listen) {
    return std::ranges::any_of(listen->args, [](const Argument& word) { return word == "ssl"; });
  });
}

class Acme final : public Feature, public StatusSource {
 public:
  void declare(Registry& registry) override {
    Issuer::declare(registry);
    registry.directive({"acme_certificate", {"server"}, 1, DirectiveRule::many});
  }

  void configure(Loader& loader) override {
    for (const Directive* block : loader.http().all("acme_issuer"))
      issuers_.add((*block)[0], std::make_shared<const Issuer>(*block, loader));
    const Directives wanted = loader.everywhere("acme_certificate");
    if (wanted.empty()) return;
    earlier_ = loader.shared<EarlierCertificates>("acme", [] { return std::make_shared<EarlierCertificates>(); });
    const RedisHandle redis = redis_for(loader, loader.http());
    std::string identity = redis.identity;
    for (const Directive* directive : wanted) {
      const auto& certificate = by_server_[directive->parent] = read_certificate(*directive, loader);
      if (std::ranges::count(certificates_, certificate) == 0) certificates_.push_back(certificate);
      identity += fmt::format(" {}", fmt::ptr(certificate.get()));
      if (certificate->issuer->uses_tls_alpn) {
        tls_responder_ = make_tls_responder(redis.client);
      } else {
        http_responder_ = make_http_responder(redis.client);
      }
    }
    loader.per_worker<Renewer>(identity, [client = redis.client, certificates = certificates_](Worker& worker) {
      return std::make_shared<Renewer>(worker.loop(), worker.share(client), certificates);
    });
  }

  void compile(RouteBuilder& route) override {
    const Directive& server = route.block();
    if (server.name != "server") return;
    if (http_responder_) route.on_arrival(http_responder_, ArrivalStage::real_address);
    if (tls_responder_) route.on_tls_step(TlsStep::client_hello, tls_responder_);

    const std::vector<Argument> files = server.inherited_words("ssl_certificate");
    const auto use = std::ranges::find_if(files, [](const Argument& file) { return file == managed_certificate; });
    const auto own = by_server_.find(&server);
    if (use != files.end() && own != by_server_.end()) {
      route.on_tls_step(TlsStep::certificate,
                        std::make_shared<PresentCertificate>(own->second, earlier_, files.size() > 1));
    } else if (use != files.end() && (use->directive().parent == &server || listens_for_tls(server))) {
      server.fail(R"(this server uses $acme_certificate, but has no "acme_certificate")", "acme_certificate");
    } else if (own != by_server_.end()) {
      route.loader().warn(*server.find("acme_certificate"),
                          R"(the certificate is not served without "ssl_certificate $acme_certificate")");
    }
  }

  void start() override {
    for (const auto& certificate : certificates_) certificate->start();
    if (earlier_) earlier_->start(certificates_);
  }

  void report(nlohmann::json& status, Worker& /*worker*/) const override {
    for (const auto& certificate : certificates_) certificate->report(status);
  }

 private:
  std::shared_ptr<ManagedCertificate> read_certificate(const Directive& directive, Loader& loader) const {
    const std::shared_ptr<const Issuer> issuer = issuers_.at(directive[0]);
    KeyType type;
    std::vector<Argument> words;
    for (const Argument& word : std::span{directive.args}.subspan(1)) {
      if (!word.text().starts_with("key=")) {
        words.push_back(word);
        continue;
      }
      const std::optional<KeyType> given = KeyType::parse(word.text().substr(4));
      if (!given) word.fail_expecting("ecdsa:256, ecdsa:384, ecdsa:521, rsa:2048, rsa:3072 or rsa:4096");
      type = *given;
    }
    auto made = std::make_shared<ManagedCertificate>(issuer, read_identifiers(directive, words, loader), type,
                                                     loader.metrics());
    return loader.shared<ManagedCertificate>(issuer->digest + made->stored_name, [&made] { return made; });
  }

  Named<std::shared_ptr<const Issuer>> issuers_{"ACME issuer"};
  Certificates certificates_;
  std::shared_ptr<EarlierCertificates> earlier_;
  std::map<const Directive*, std::shared_ptr<ManagedCertificate>> by_server_;
  std::shared_ptr<const Handler> http_responder_;
  std::shared_ptr<const TlsHook> tls_responder_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Acme>(); }

}  // namespace sluice::features::acme
