#pragma once

#include "features/shortlink/site.hpp"

namespace sluice::features::shortlink {

class Redirect final : public Handler {
 public:
  Redirect(const Site& site, Template code, std::shared_ptr<const Countries> countries)
      : site_(site), code_(std::move(code)), countries_(std::move(countries)) {}

  Step run(Exchange& exchange) const override;

 private:
  Task<Verdict> fetch_and_answer(std::string_view code, Exchange& exchange) const;
  Step answer(const Found& found, Exchange& exchange) const;
  Task<Verdict> answer_capped(std::shared_ptr<const Link> link, Exchange& exchange) const;
  Verdict send_on(const Link& link, Exchange& exchange) const;
  void record(const Link& link, Exchange& exchange) const;

  const Site& site_;
  Template code_;
  std::shared_ptr<const Countries> countries_;
};

}  // namespace sluice::features::shortlink
