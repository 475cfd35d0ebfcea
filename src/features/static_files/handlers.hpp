#pragma once

#include <memory>
#include <vector>

#include "features/static_files/file_reply.hpp"
#include "features/static_files/listing.hpp"
#include "sluice/pipeline/fixed_reply.hpp"

namespace sluice::features::static_files {

// The default content handler. It serves the file that the URI names, or a folder's index.
class ServeFile final : public Handler {
 public:
  ServeFile(std::shared_ptr<const Root> root, std::shared_ptr<const std::vector<Template>> indexes,
            ReplySettings settings, Listing listing)
      : root_(std::move(root)), indexes_(std::move(indexes)), settings_(std::move(settings)), listing_(listing) {}

  Step run(Exchange& exchange) const override;

 private:
  Task<Verdict> serve_file(Exchange& exchange) const;
  Task<Verdict> serve_index(Exchange& exchange) const;
  Task<OpenFile> open_precompressed(Exchange& exchange, std::string_view& coding) const;

  std::shared_ptr<const Root> root_;
  std::shared_ptr<const std::vector<Template>> indexes_;
  ReplySettings settings_;
  Listing listing_;
};

class TryFiles final : public Handler {
 public:
  TryFiles(const Directive& directive, std::shared_ptr<const Root> root, RouteBuilder& route);

  Step run(Exchange& exchange) const override { return choose(exchange); }
  Step predict(Exchange& exchange) const override { return choose(exchange); }

 private:
  Task<Verdict> choose(Exchange& exchange) const;

  struct Candidate {
    Template name;
    bool is_folder;
  };

  std::shared_ptr<const Root> root_;
  std::vector<Candidate> candidates_;
  Template fallback_;
  std::optional<FixedReply> fallback_reply_;
};

}  // namespace sluice::features::static_files
