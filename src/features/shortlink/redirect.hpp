#pragma once

#include "features/shortlink/link_location.hpp"

namespace sluice::features::shortlink {

// The content handler of shortlink_redirect.
class Redirect final : public Handler {
 public:
  Redirect(const LinkLocation& location, Template code, std::shared_ptr<const GeoIpDatabase> geoip)
      : location_(location), code_(std::move(code)), geoip_(std::move(geoip)) {}

  Step run(Exchange& exchange) const override;

 private:
  Task<Verdict> fetch_and_respond(std::string_view code, Exchange& exchange) const;
  Step respond(const LinkLookup& found, Exchange& exchange) const;
  Task<Verdict> respond_guarded(std::shared_ptr<const Link> link, Exchange& exchange) const;
  Task<std::optional<Error>> check_password(const Link& link, Exchange& exchange) const;
  Verdict send_redirect(const Link& link, Exchange& exchange) const;
  // `target` is empty for a link that has only one.
  void record(const Link& link, std::string_view target, std::string_view country, bool is_person,
              Exchange& exchange) const;

  const LinkLocation& location_;
  Template code_;
  std::shared_ptr<const GeoIpDatabase> geoip_;
};

}  // namespace sluice::features::shortlink
