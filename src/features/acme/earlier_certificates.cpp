#include "features/acme/earlier_certificates.hpp"

#include <algorithm>
#include <set>

#include <openssl/x509v3.h>

#include "sluice/base/unix_time.hpp"

namespace sluice::features::acme {
namespace {

bool covers(const Issued& issued, const std::string& name) {
  const ErrorQueueGuard guard;
  X509* certificate = issued.identity.chain[0].get();
  return issued.validity.expires_at > unix_time() &&
         (X509_check_host(certificate, name.data(), name.size(), 0, nullptr) == 1 ||
          X509_check_ip_asc(certificate, name.c_str(), 0) == 1);
}

// A copy that was written before there was an `acme_secret` is not sealed.
void read_folder(const Issuer& issuer, std::vector<std::shared_ptr<const Issued>>& found) {
  std::error_code is_absent;
  for (const auto& file : std::filesystem::directory_iterator{issuer.folder, is_absent}) {
    if (!file.is_regular_file()) continue;
    const std::string stored = read_copy(file);
    const std::shared_ptr<const Issued> issued = Issued::from_stored(stored, issuer);
    found.push_back(issued ? issued : Issued::from_record(stored, stored));
  }
}

}  // namespace

void EarlierCertificates::start(std::vector<std::shared_ptr<ManagedCertificate>> configured) {
  std::vector<std::shared_ptr<const Issued>> found;
  for (const auto& [name, issued] : by_name_) found.push_back(issued);
  for (const auto& certificate : configured_) found.push_back(certificate->current());
  configured_ = std::move(configured);

  std::set<std::filesystem::path> folders;
  std::vector<std::string> wanted;
  for (const auto& certificate : configured_) {
    if (certificate->current()) continue;
    wanted.insert(wanted.end(), certificate->identifiers.begin(), certificate->identifiers.end());
    if (folders.insert(certificate->issuer->folder).second) read_folder(*certificate->issuer, found);
  }
  std::erase(found, nullptr);
  std::ranges::sort(found, std::greater{}, [](const auto& issued) { return issued->validity.starts_at; });

  std::map<std::string, std::shared_ptr<const Issued>> by_name;
  for (const std::string& name : wanted) {
    const auto newest = std::ranges::find_if(found, [&name](const auto& issued) { return covers(*issued, name); });
    if (newest != found.end()) by_name[name] = *newest;
  }
  const std::lock_guard lock{mutex_};
  by_name_ = std::move(by_name);
}

std::shared_ptr<const Issued> EarlierCertificates::find(const std::string& name) const {
  const std::lock_guard lock{mutex_};
  const auto found = by_name_.find(name);
  return found != by_name_.end() && found->second->validity.expires_at > unix_time() ? found->second : nullptr;
}

}  // namespace sluice::features::acme
