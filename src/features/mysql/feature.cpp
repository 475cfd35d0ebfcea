#include "features/mysql/pool.hpp"
#include "features/mysql/script_session.hpp"
#include "features/mysql/sql.hpp"
#include "sluice/base/metrics.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/trace.hpp"

namespace sluice::features::mysql {
namespace {

constexpr std::size_t max_words = 1024;
constexpr std::string_view unsafe_methods = "POST, PUT, PATCH, DELETE";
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
  const Variable* variable = value.sole_variable();
  if (!variable) return value.render_for_storage(exchange);
  if (!variable->read_json) return variable->read(exchange) ? Value{value.render_for_storage(exchange)} : std::nullopt;
  const JsonMember member = variable->read_json(exchange);
  // A boolean is sent as text, because MySQL finds the number 0 equal to every string that starts with a non-digit.
  if (member.type == JsonMember::Type::boolean) return member.text == "true" ? "1" : "0";
  const bool is_null = member.type == JsonMember::Type::missing || member.type == JsonMember::Type::null;
  return is_null ? Value{} : member.text;
}

class Statement final : public Handler {
 public:
  Statement(const Directive& directive, Database database, Loader& loader)
      : database_(std::move(database)),
        source_(directive),
        effect_(effect_of(directive[1].text())),
        has_unnamed_columns_(has_unnamed_columns(directive[1].text())) {
    std::span<const Argument> words = std::span{directive.args}.subspan(2);
    for (; !words.empty() && (words.back() == "single" || words.back() == "any_method");
         words = words.first(words.size() - 1)) {
      // A repeated option word is a value for the query.
      if (std::exchange(words.back() == "single" ? single_ : takes_any_method_, true)) break;
    }
    for (const Argument& word : words) values_.push_back(loader.compile_exact(word));
    if (const std::size_t wanted = count_placeholders(directive[1].text()); wanted != values_.size()) {
      directive.fail(fmt::format(R"(the query has {} "?" and {} value(s); a variable goes after the SQL, not in it)",
                                 wanted, values_.size()));
    }
  }

  // Safe methods must not write, because browsers and crawlers send them unprompted. A subrequest is exempt, because
  // the configuration chooses its method.
  Step run(Exchange& exchange) const override {
    const Request& request = exchange.request;
    const bool is_safe = request.is_get_or_head() || request.method == "OPTIONS" || request.method == "TRACE";
    const bool must_not_write = is_safe && !takes_any_method_ && !exchange.parent;
    if (must_not_write && effect_ == Effect::writes) return exchange.refuse_method(unsafe_methods);
    return run_query(must_not_write && effect_ != Effect::reads, exchange);
  }

 private:
  Task<Verdict> run_query(bool is_read_only, Exchange& exchange) const {
    const Settings& settings = *database_.settings;
    const Instant started = Clock::now();
    Query query{.sql = source_[1].text(),
                .single = single_,
                .is_read_only = is_read_only,
                .has_unnamed_columns = has_unnamed_columns_,
                .deadline = started + settings.timeout};
    for (const Template& value : values_) query.values.push_back(value_of(value, exchange));
    CallSpan span{exchange, Callee::mysql, settings.name};
    const Result result = co_await exchange.local(database_.pool).run(query);
    span.end(result.failure.has_value());
    database_.times->add(Clock::now() - started);
    // A stored procedure may have written even if it returns no row.
    if (!result.failure && effect_ == Effect::unknown && !is_read_only) exchange.backend.earlier_outcome = {200};
    if (!result.failure)
      co_return result.json.empty() ? exchange.fail(errors::not_found) : exchange.respond_data_text(result.json);
    if (result.failure->error.status == errors::method_not_allowed.status)
      co_return exchange.refuse_method(unsafe_methods);
    database_.failures->add();
    exchange.backend.was_reached |= result.failure->may_have_run;
    exchange.log(Level::error, fmt::format(R"({}: mysql "{}": {})", source_.position.text(), settings.name,
                                           settings.without_secrets(result.failure->cause)));
    co_return exchange.fail(result.failure->error);
  }

  Database database_;
  const Directive& source_;
  Effect effect_;
  bool has_unnamed_columns_;
  bool single_ = false;
  bool takes_any_method_ = false;
  std::vector<Template> values_;
};

class Databases final : public Feature, public SqlClient {
 public:
  Connect sql_connector() const override { return open_script_session; }

  void declare(Registry& registry) override {
    Settings::declare(registry);
    registry.content_directive("mysql_query", 2, max_words);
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
