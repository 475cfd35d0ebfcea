#include "features/mysql/placeholders.hpp"
#include "features/mysql/pool.hpp"
#include "sluice/exchange.hpp"
#include "sluice/metrics.hpp"

namespace sluice::features::mysql {
namespace {

constexpr std::size_t most_words = 1024;
constexpr Metric times_metric{"sluice_mysql_duration_seconds", "",
                              "Time that queries took, with their wait for a connection."};
constexpr Metric failures_metric{"sluice_mysql_failures_total", "mysql_failures",
                                 "Queries that got an error or no answer."};

struct Database {
  std::shared_ptr<const Settings> settings;
  PerWorker<Pool> pool;
  std::shared_ptr<Histogram> times;
  std::shared_ptr<Counter> failures;
};

Value value_of(const Template& value, Exchange& exchange) {
  const bool is_one_variable = value.parts().size() == 1 && value.parts()[0].variable;
  return is_one_variable ? value.parts()[0].variable->read(exchange) : value.render(exchange);
}

class Statement final : public Handler {
 public:
  Statement(const Directive& directive, Database database, Loader& loader)
      : database_(std::move(database)),
        source_(directive),
        single_(directive.args.size() > 2 && directive.args.back() == "single") {
    for (std::size_t i = 2; i < directive.args.size() - (single_ ? 1 : 0); ++i)
      values_.push_back(loader.compile(directive[i]));
    if (const std::size_t wanted = count_placeholders(directive[1].text()); wanted != values_.size()) {
      directive.fail(fmt::format(R"(the query has {} "?" and {} value(s); a variable goes after the SQL, not in it)",
                                 wanted, values_.size()));
    }
  }

  Step run(Exchange& exchange) const override { return ask(exchange); }

 private:
  Task<Verdict> ask(Exchange& exchange) const {
    const Settings& settings = *database_.settings;
    const Instant started = Clock::now();
    Query query{.sql = source_[1].text(), .single = single_, .deadline = started + settings.timeout};
    for (const Template& value : values_) query.values.push_back(value_of(value, exchange));
    const Result result = co_await exchange.local(database_.pool).run(query);
    database_.times->add(Clock::now() - started);
    if (!result.failure)
      co_return result.json.empty() ? exchange.fail(errors::not_found) : exchange.respond_data_text(result.json);
    database_.failures->add();
    exchange.was_forwarded |= result.failure->may_have_run;
    exchange.log(Level::error, fmt::format(R"({}: mysql "{}": {})", source_.position.text(), settings.name,
                                           settings.without_secrets(result.failure->cause)));
    co_return exchange.fail(result.failure->error);
  }

  Database database_;
  const Directive& source_;
  bool single_;
  std::vector<Template> values_;
};

class Databases final : public Feature {
 public:
  void declare(Registry& registry) override {
    Settings::declare(registry);
    registry.content_directive("mysql_query", 2, most_words);
  }

  void configure(Loader& loader) override {
    for (const Directive* block : loader.http().all("mysql")) {
      const auto settings = std::make_shared<const Settings>(Settings::read(*block, loader));
      const auto make = [settings](Worker& worker) { return std::make_shared<Pool>(worker.loop(), settings); };
      const Labels labels{{"mysql", settings->name}};
      named_.add((*block)[0],
                 {settings, loader.per_worker<Pool>(settings->identity, make),
                  loader.metrics().histogram(times_metric, labels), loader.metrics().series(failures_metric, labels)});
    }
  }

  void compile(RouteBuilder& route) override {
    if (const Directive* query = route.own("mysql_query")) {
      route.set_content(std::make_shared<Statement>(*query, named_.at((*query)[0]), route.loader()), *query);
    }
  }

 private:
  Named<Database> named_{"mysql"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Databases>(); }

}  // namespace sluice::features::mysql
