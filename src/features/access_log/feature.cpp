#include "sluice/pipeline/feature.hpp"

#include <fmt/format.h>

#include "features/access_log/line_format.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::access_log {
namespace {

// One worker's buffered lines for one log file. Batching avoids waking the writer thread for each request.
class Batch {
 public:
  Batch(Loop& loop, std::shared_ptr<LogFile> file) : file_(std::move(file)), timer_(loop, [this] { flush(); }) {}
  ~Batch() { flush(); }

  void add(const LineFormat& format, Exchange& exchange) {
    if (lines_.empty()) timer_.set(longest_delay);
    format.append_line(lines_, exchange);
    if (lines_.size() >= full_size) flush();
  }

 private:
  static constexpr std::size_t full_size = 32 * 1024;
  static constexpr Duration longest_delay{20};

  void flush() {
    if (!lines_.empty()) file_->write(lines_);
    lines_.clear();
  }

  std::shared_ptr<LogFile> file_;
  std::string lines_;
  Timer timer_;
};

struct Destination {
  PerWorker<Batch> batch;
  const LineFormat* format;
  std::optional<Template> condition;
};

struct Logger final : LogHandler {
  void run(Exchange& exchange) const override {
    for (const Destination& destination : destinations) {
      const std::string_view condition = destination.condition ? destination.condition->render(exchange) : "1";
      if (!condition.empty() && condition != "0") exchange.local(destination.batch).add(*destination.format, exchange);
    }
  }

  std::vector<Destination> destinations;
};

PerWorker<Batch> batch_for(const Argument& path, Loader& loader) {
  const std::shared_ptr<LogFile> file = loader.log_file(path);
  return loader.per_worker<Batch>(fmt::format("{}", fmt::ptr(file.get())),
                                  [file](Worker& worker) { return std::make_shared<Batch>(worker.loop(), file); });
}

class AccessLog final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.directive({"log_format", {"http"}, 2, DirectiveRule::many, true});
    registry.directive({"access_log", any_http_level, 1, DirectiveRule::many, true});
  }

  void configure(Loader& loader) override {
    using BuiltIn = LineFormat::BuiltIn;
    default_format_.emplace(BuiltIn::combined_with_reason, loader);
    formats_.add(Argument{loader.http(), {}, "combined"}, {BuiltIn::combined, loader});
    for (const Directive* format : loader.http().all("log_format")) formats_.add((*format)[0], {*format, loader});
    if (!formats_.find("json")) formats_.add(Argument{loader.http(), {}, "json"}, {BuiltIn::json, loader});
  }

  void compile(RouteBuilder& route) override {
    Loader& loader = route.loader();
    auto logger = loggers_.of(route, [&](Directives listed) { return read_logger(listed, loader); });
    if (!logger && route.block().name != "http") logger = default_logger(loader);
    if (!logger || logger->destinations.empty()) return;
    for (const Destination& destination : logger->destinations) {
      if (destination.format->source()) route.uses(*destination.format->source());
    }
    route.on_log(logger);
  }

 private:
  std::shared_ptr<Logger> default_logger(Loader& loader) {
    if (!default_logger_) {
      const Argument path{loader.http(), {}, loader.runs_as_daemon() ? "logs/access.log" : "stdout"};
      default_logger_ = std::make_shared<Logger>();
      default_logger_->destinations.push_back({batch_for(path, loader), &*default_format_});
    }
    return default_logger_;
  }

  std::shared_ptr<Logger> read_logger(Directives directives, Loader& loader) const {
    auto logger = std::make_shared<Logger>();
    bool off = false;
    for (const Directive* directive : directives) {
      const Argument& path = (*directive)[0];
      if (path == "off") {
        off = true;
        continue;
      }
      if (!loader.compile(path).constant()) path.fail_expecting("a path with no variables");
      const LineFormat* format = directive->args.size() > 1 ? &formats_.at((*directive)[1]) : &*default_format_;
      const Options options{*directive, 2, {"if=", "buffer=", "flush="}};
      Destination& destination = logger->destinations.emplace_back(Destination{batch_for(path, loader), format});
      if (const Argument* condition = options.find("if")) destination.condition = loader.compile(*condition);
    }
    if (off) logger->destinations.clear();
    return logger;
  }

  Named<LineFormat> formats_{"log format"};
  std::optional<LineFormat> default_format_;
  InheritedList<Logger> loggers_{"access_log"};
  std::shared_ptr<Logger> default_logger_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<AccessLog>(); }

}  // namespace sluice::features::access_log
