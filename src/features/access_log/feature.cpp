#include "sluice/pipeline/feature.hpp"

#include <fmt/format.h>

#include "features/access_log/line_format.hpp"
#include "features/access_log/writers.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::access_log {
namespace {

// A log whose path has variables.
struct VariablePath {
  void write(const LineFormat& format, Exchange& exchange) const {
    const std::string_view name = path.render(exchange);
    const std::string_view chosen = name.substr(fixed_size);
    if (chosen.find("..") != std::string_view::npos || chosen.find('\0') != std::string_view::npos ||
        (fixed_size == 0 && !is_set_by_operator && name.starts_with('/')))
      return exchange.log(Level::error, R"(the variables of "access_log" lead out of its folder)");
    exchange.local(files).add((prefix / name).native(), root.render(exchange), format, exchange);
  }

  Template path;
  std::size_t fixed_size;
  bool is_set_by_operator;  // The path starts with a variable that the configuration defines, so it may be absolute.
  Template root;
  std::filesystem::path prefix;
  PerWorker<VariableFiles> files;
};

struct Destination {
  PerWorker<Batch> batch;
  const LineFormat* format;
  std::optional<Template> condition;
  std::optional<VariablePath> variable_path;
};

struct Logger final : LogHandler {
  void run(Exchange& exchange) const override {
    for (const Destination& destination : destinations) {
      const std::string_view condition = destination.condition ? destination.condition->render(exchange) : "1";
      if (condition.empty() || condition == "0") continue;
      if (destination.variable_path) {
        destination.variable_path->write(*destination.format, exchange);
      } else {
        exchange.local(destination.batch).add(*destination.format, exchange);
      }
    }
  }

  std::vector<Destination> destinations;
};

PerWorker<Batch> batch_for(const Argument& path, Batch::Rules rules, Loader& loader) {
  const std::shared_ptr<LogOutput> output = loader.log_output(path);
  return loader.per_worker<Batch>(
      fmt::format("{} {} {}", fmt::ptr(output.get()), rules.gzip_level, rules.longest_delay.count()),
      [output, rules](Worker& worker) { return std::make_shared<Batch>(worker.loop(), output, rules); });
}

Batch::Rules read_batch_rules(const Options& options) {
  const Argument* level = options.find("gzip");
  if (!level) return {};
  // Small batches would hardly compress.
  return {options.has("flush") ? options.find("flush")->duration() : Duration{1000},
          *level == "" ? 1 : static_cast<int>(level->integer(1, 9))};
}

VariablePath read_variable_path(const Argument& path, Loader& loader) {
  Template text = loader.compile(path);
  const Template::Part first = text.parts()[0];
  const auto files =
      loader.per_worker<VariableFiles>("", [dropped = loader.metrics().series(dropped_log_lines)](Worker& worker) {
        return std::make_shared<VariableFiles>(worker.loop(), dropped);
      });
  const bool is_set_by_operator = first.variable && (first.variable->write || first.variable->name == "document_root");
  return {std::move(text),    first.literal.size(),
          is_set_by_operator, loader.compile(Argument{path.directive(), {}, "$document_root"}),
          loader.prefix(),    files};
}

class AccessLog final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.directive({"log_format", {"http"}, 2, DirectiveRule::many, true});
    registry.directive(
        {"access_log", {"http", "server", "location", "if", "limit_except"}, 1, DirectiveRule::many, true});
    // A log with variables is opened for each batch of lines, so this has no effect.
    registry.directive({"open_log_file_cache", any_http_level, 1, 4});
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
      default_logger_->destinations.push_back({batch_for(path, {}, loader), &*default_format_});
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

      const LineFormat* format = directive->args.size() > 1 ? &formats_.at((*directive)[1]) : &*default_format_;
      const Options options{*directive, 2, {"if=", "buffer=", "flush=", "gzip", "gzip="}};
      const bool is_syslog = path.text().starts_with("syslog:");
      const bool has_variables = !is_syslog && !loader.compile(path).constant();
      if (options.has("gzip") && (is_syslog || has_variables))
        directive->fail(R"("gzip" is only for a log file with a fixed path)");
      Destination& destination = logger->destinations.emplace_back(Destination{.format = format});
      if (has_variables) {
        destination.variable_path = read_variable_path(path, loader);
      } else {
        destination.batch = batch_for(path, read_batch_rules(options), loader);
      }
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
