#include "features/acme/managed_certificate.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "sluice/base/data_folder.hpp"
#include "sluice/base/files.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/log.hpp"
#include "sluice/pipeline/certificates.hpp"

namespace sluice::features::acme {
namespace {

constexpr int record_format = 1;
constexpr std::size_t largest_record = 4 * 1024 * 1024;

}  // namespace

std::string read_copy(const std::filesystem::path& file) {
  std::error_code is_absent;
  return std::filesystem::exists(file, is_absent) ? read_text_file(file, largest_record) : "";
}

void write_copy(const std::filesystem::path& file, const std::string& stored) {
  try {
    if (!file.empty()) write_private_file(file, stored);
  } catch (const std::exception& error) {
    log(Level::error, R"(cannot keep a copy in "{}": {})", file.string(), error.what());
  }
}

std::string Issued::to_stored(const std::string& chain, const std::string& key, const Issuer& issuer) {
  return issuer.to_stored(json_text({{"format", record_format}, {"chain", chain}, {"key", key}}));
}

std::shared_ptr<const Issued> Issued::from_stored(std::string_view stored, const Issuer& issuer) {
  return from_record(issuer.from_stored(stored), stored);
}

std::shared_ptr<const Issued> Issued::from_record(std::string_view opened, std::string_view stored) {
  const nlohmann::json record = parse_json(opened);
  if (!record.is_object() || record.value("format", 0) != record_format) return nullptr;
  const TlsIdentity identity{read_certificates(record.value("chain", "")), read_private_key(record.value("key", ""))};
  if (identity.chain.empty() || !key_fits(identity.chain[0], identity.key)) return nullptr;
  return std::make_shared<Issued>(Issued{identity, validity_of(identity.chain[0]), std::string{stored}});
}

std::int64_t Issued::renews_at() const {
  constexpr std::int64_t short_life = std::int64_t{10} * 86'400;
  const std::int64_t life = validity.expires_at - validity.starts_at;
  return validity.expires_at - life / (life < short_life ? 2 : 3);
}

ManagedCertificate::ManagedCertificate(std::shared_ptr<const Issuer> from, std::vector<std::string> names, KeyType type,
                                       Metrics& metrics)
    : issuer(std::move(from)),
      identifiers(std::move(names)),
      key_type(type),
      shown_name(fmt::format("{} ({}, {})", fmt::join(identifiers, " "), issuer->name, type.text())),
      description(fmt::format("certificate {} {} {}", fmt::join(identifiers, " "), type.text(), issuer->profile)),
      stored_name(issuer->stored_name(description)),
      expiry_gauge_(metrics.series(certificate_expiry_metric, {{"certificate", shown_name}})) {}

std::filesystem::path ManagedCertificate::file_for(const std::string& name) const {
  return issuer->folder.empty() ? std::filesystem::path{} : issuer->folder / name;
}

void ManagedCertificate::start() {
  if (issuer->folder.empty()) return;
  if (issuer->is_in_data_folder) prepare_data_folder(issuer->folder.parent_path());
  if (std::filesystem::create_directories(issuer->folder))
    std::filesystem::permissions(issuer->folder, std::filesystem::perms::owner_all);
  const std::filesystem::path file = file_for(stored_name);
  if (const std::shared_ptr<const Issued> issued = current(); !issued) {
    offer(Issued::from_stored(read_copy(file), *issuer));
  } else if (!std::filesystem::exists(file)) {
    write_copy(file, issued->stored);
  }
}

std::shared_ptr<const Issued> ManagedCertificate::current() const {
  const std::lock_guard lock{mutex_};
  return current_;
}

bool ManagedCertificate::offer(const std::shared_ptr<const Issued>& issued) {
  const std::lock_guard lock{mutex_};
  if (!issued || (current_ && current_->validity.starts_at >= issued->validity.starts_at)) return false;
  current_ = issued;
  failure_.clear();
  expiry_gauge_->add(issued->validity.expires_at - expiry_gauge_->value());
  return true;
}

bool ManagedCertificate::set_failure(std::string_view cause, std::int64_t retries_at) {
  const std::lock_guard lock{mutex_};
  retries_at_ = retries_at;
  return std::exchange(failure_, cause) != cause;
}

void ManagedCertificate::report(nlohmann::json& status) const {
  const std::lock_guard lock{mutex_};
  const Validity validity = current_ ? current_->validity : Validity{};
  nlohmann::json& own = status["certificates"][shown_name] = {{"starts_at", unless_zero(validity.starts_at)},
                                                              {"expires_at", unless_zero(validity.expires_at)}};
  if (current_) own["renews_at"] = current_->renews_at();
  if (!failure_.empty()) own["failure"] = failure_;
  if (!failure_.empty() && retries_at_ != 0) own["retries_at"] = retries_at_;
}

}  // namespace sluice::features::acme
