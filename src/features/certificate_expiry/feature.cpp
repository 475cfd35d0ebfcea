// Reports when the certificates in files expire.
#include "sluice/pipeline/feature.hpp"

#include <map>

#include <nlohmann/json.hpp>

#include "sluice/net/validity.hpp"
#include "sluice/pipeline/certificates.hpp"

namespace sluice::features::certificate_expiry {
namespace {

constexpr std::size_t largest_file = 64 * 1024 * 1024;

class CertificateExpiry final : public Feature, public StatusSource {
 public:
  void declare(Registry& /*registry*/) override {}

  void compile(RouteBuilder& route) override {
    if (route.block().name != "server") return;
    for (const Argument& file : route.block().inherited_words("ssl_certificate")) {
      if (file == managed_certificate || files_.contains(file.shown())) continue;
      const std::vector<Certificate> chain = read_certificates(route.loader().read_file(file, largest_file));
      if (chain.empty()) continue;
      files_[file.shown()] = {validity_of(chain[0]), route.loader().metrics().series(certificate_expiry_metric,
                                                                                     {{"certificate", file.shown()}})};
    }
  }

  void start() override {
    for (const auto& [name, file] : files_) file.gauge->add(file.validity.expires_at - file.gauge->value());
  }

  void report(nlohmann::json& status, Worker& /*worker*/) const override {
    for (const auto& [name, file] : files_)
      status["certificates"][name] = {{"starts_at", file.validity.starts_at}, {"expires_at", file.validity.expires_at}};
  }

 private:
  struct File {
    Validity validity;
    std::shared_ptr<Counter> gauge;
  };

  std::map<std::string, File> files_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<CertificateExpiry>(); }

}  // namespace sluice::features::certificate_expiry
