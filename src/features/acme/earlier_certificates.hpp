#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "features/acme/managed_certificate.hpp"

namespace sluice::features::acme {

// Certificates that were issued under other settings. They serve the names that they cover until the certificate for
// the present settings arrives, so that adding a name does not take the others offline. Any thread may use this.
class EarlierCertificates {
 public:
  // Finds one for each name that a new configuration lacks, among the previous configuration's and those on disk.
  void start(std::vector<std::shared_ptr<ManagedCertificate>> configured);
  // Returns null if there is none for the name, or if it has expired.
  std::shared_ptr<const Issued> find(const std::string& name) const;

 private:
  std::vector<std::shared_ptr<ManagedCertificate>> configured_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Issued>> by_name_;
};

}  // namespace sluice::features::acme
