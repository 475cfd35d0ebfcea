#include "sluice/pipeline/feature.hpp"

#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/subrequest.hpp"

namespace sluice::features::mirror {
namespace {

struct Mirrored {};

// Sends copies of a request to other locations. They run in the background, so a slow one delays no client.
class Mirrors final : public Handler {
 public:
  Mirrors(std::vector<std::string> paths, bool copies_body) : paths_(std::move(paths)), copies_body_(copies_body) {}

  Step run(Exchange& exchange) const override {
    // An internal redirect must not repeat an order at the mirror.
    if (exchange.parent || exchange.find<Mirrored>()) return Verdict::next;
    exchange.state<Mirrored>();
    return copies_body_ && exchange.request.has_body() ? Step{store_body_and_send(exchange)} : send(exchange);
  }

 private:
  Task<Verdict> store_body_and_send(Exchange& exchange) const {
    const std::optional<Error> error = co_await exchange.body.buffer();
    co_return error ? exchange.fail(*error) : send(exchange);
  }

  Verdict send(Exchange& exchange) const {
    thread_local LogThrottle complaints;
    for (const std::string& path : paths_) {
      const bool has_started =
          spawn_background(exchange, [this, &path](Exchange& copy) { return run_mirror(copy, path, copies_body_); });
      if (!has_started && complaints.allows())
        exchange.log(Level::warn, "a request is not mirrored, because too many copies are still running");
    }
    return Verdict::next;
  }

  std::vector<std::string> paths_;
  bool copies_body_;
};

class Mirror final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.directive({.name = "mirror", .in = any_http_level, .repeats = true});
    registry.setting("mirror_request_body");
  }

  void compile(RouteBuilder& route) override {
    const std::vector<Argument> words = route.block().inherited_words("mirror");
    std::vector<std::string> paths;
    for (const Argument& path : words) {
      if (path == "off" && words.size() == 1) break;
      if (!path.text().starts_with('/')) path.fail_expecting(R"(a URI that starts with "/", or off alone)");
      paths.push_back(path.text());
    }
    const bool copies_body = route.flag("mirror_request_body", true);
    if (!paths.empty()) route.before_content(std::make_shared<Mirrors>(std::move(paths), copies_body));
  }
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Mirror>(); }

}  // namespace sluice::features::mirror
