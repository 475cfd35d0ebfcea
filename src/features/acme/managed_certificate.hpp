#pragma once

#include <mutex>

#include <nlohmann/json_fwd.hpp>

#include "features/acme/issuer.hpp"
#include "sluice/base/metrics.hpp"
#include "sluice/net/validity.hpp"

namespace sluice::features::acme {

// A certificate with its key.
struct Issued {
  // These return null unless the text is a whole record.
  static std::shared_ptr<const Issued> from_stored(std::string_view stored, const Issuer& issuer);
  static std::shared_ptr<const Issued> from_record(std::string_view opened, std::string_view stored);
  static std::string to_stored(const std::string& chain, const std::string& key, const Issuer& issuer);

  // A third of its life is left then, or half for one that lasts under ten days.
  std::int64_t renews_at() const;

  TlsIdentity identity;
  Validity validity;
  std::string stored;
};

// The present certificate for one list of names. It outlives reloads, and any thread may use it.
class ManagedCertificate {
 public:
  ManagedCertificate(std::shared_ptr<const Issuer> from, std::vector<std::string> names, KeyType type,
                     Metrics& metrics);

  // Reads the copy on disk, or writes it again if it has gone. Throws std::runtime_error if the folder cannot be made.
  void start();
  std::shared_ptr<const Issued> current() const;
  // Serves this certificate from now on, unless the present one is newer. Returns whether it does.
  bool offer(const std::shared_ptr<const Issued>& issued);
  // Returns whether the cause is a new one. `retries_at` is in Unix seconds, or 0 if it is not known.
  bool set_failure(std::string_view cause, std::int64_t retries_at = 0);
  void report(nlohmann::json& status) const;
  // Where a record with this stored name is kept, or an empty path.
  std::filesystem::path file_for(const std::string& name) const;

  const std::shared_ptr<const Issuer> issuer;
  const std::vector<std::string> identifiers;
  const KeyType key_type;
  const std::string shown_name;
  const std::string description;  // The stored name is a digest of this.
  const std::string stored_name;
  // A worker puts this off while it works on the certificate.
  std::atomic<Instant> next_check{};

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Issued> current_;
  std::string failure_;
  std::int64_t retries_at_ = 0;
  std::shared_ptr<Counter> expiry_gauge_;
};

// Gives empty text if there is no such file.
std::string read_copy(const std::filesystem::path& file);
// A failure is logged, because Redis has the record too.
void write_copy(const std::filesystem::path& file, const std::string& stored);

}  // namespace sluice::features::acme
