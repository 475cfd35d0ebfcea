#include "sluice/pipeline/feature.hpp"

#include "sluice/pipeline/fixed_reply.hpp"

namespace sluice::features::respond {
namespace {

class Reply final : public Handler {
 public:
  explicit Reply(FixedReply reply) : reply_(std::move(reply)) {}
  Step run(Exchange& exchange) const override { return reply_.give(exchange); }

 private:
  FixedReply reply_;
};

class Respond final : public Feature {
 public:
  void declare(Registry& registry) override { registry.content_directive("respond", 1, 2, {"location", "if"}); }

  void compile(RouteBuilder& route) override {
    const Directive* directive = route.own("respond");
    if (directive) route.set_content(std::make_shared<Reply>(FixedReply{*directive, route.loader()}), *directive);
  }
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Respond>(); }

}  // namespace sluice::features::respond
