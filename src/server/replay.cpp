#include "server/replay.hpp"

#include <unistd.h>

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "pipeline/driver.hpp"
#include "server/log_line.hpp"
#include "server/log_reader.hpp"
#include "server/replay_table.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/task_group.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/fields.hpp"
#include "sluice/pipeline/limit_zones.hpp"

namespace sluice {
namespace {

using Json = nlohmann::json;

constexpr std::int64_t lines_between_looks = 65'536;
constexpr std::size_t most_known_hosts = 10'000;

// These follow from the address, the request line and the host, which every line has.
bool follows_from_request(std::string_view name) {
  constexpr std::string_view names[] = {"remote_addr",
                                        "binary_remote_addr",
                                        "request",
                                        "request_method",
                                        "request_uri",
                                        "uri",
                                        "document_uri",
                                        "args",
                                        "query_string",
                                        "is_args",
                                        "host",
                                        "server_name",
                                        "document_root",
                                        "request_filename",
                                        "hostname",
                                        "fastcgi_script_name",
                                        "fastcgi_path_info",
                                        "limit_rate"};
  return name.starts_with("arg_") || std::ranges::count(names, name) > 0;
}

// Stands in for a worker and its client. It makes only those of a worker's objects that routing asks for.
class Replay final : private Worker, private ClientStream {
 public:
  Replay(Configuration& configuration, const ReplayOptions& options)
      : configuration_(configuration), options_(options) {}

  void run(const std::string& name) {
    LogReader reader{name};
    while (const std::optional<std::string_view> text = reader.next_line()) {
      if (trim(*text).empty()) continue;
      if (++lines_ % lines_between_looks == 0) show_progress(name, reader);
      line_ = parser_.parse(trim(*text));
      if (!line_ || !replay_line()) note_unreadable();
      exchange_.reset();
    }
    if (shows_progress_ && is_terminal_) fmt::print(stderr, "\n");
    if (reader.is_cut_short()) fmt::print(stderr, "sluice: \"{}\" ends in the middle of its compressed data\n", name);
  }

  Json report() const {
    if (!simulation_) {
      throw std::runtime_error{
          lines_ == 0
              ? "the log is empty"
              : "no line of the log is in the combined format, or is JSON with a time, an address, a method and a URI"};
    }
    return {{"lines", lines_},
            {"unreadable", unreadable_},
            {"first_unreadable_line", unless_zero(first_unreadable_)},
            {"out_of_order", out_of_order_},
            {"from", rfc3339(first_ms_ / 1000)},
            {"to", rfc3339(clock_ms_ / 1000)},
            {"assumed_server", assumed_server_ ? Json(assumed_server_->shown_name) : Json{}},
            {"zones", simulation_->report(options_.most_keys)}};
  }

 private:
  struct Site {
    const VirtualHosts* hosts;
    const VirtualServer* server;
  };

  Loop& loop() override { return loop_; }
  bool draining() const override { return false; }
  void spawn(Task<> task) override { spawned_.spawn(std::move(task)); }
  std::size_t spawned_tasks() const override { return spawned_.size(); }
  const std::shared_ptr<void>& object(std::size_t slot) override {
    std::shared_ptr<void>& made = objects_[slot];
    if (!made) made = configuration_.per_worker[slot].make(*this);
    return made;
  }
  Task<bool> write(Piece /*piece*/) override { co_return false; }

  void note_unreadable() {
    if (unreadable_++ == 0) first_unreadable_ = lines_;
  }

  void show_progress(const std::string& name, const LogReader& reader) {
    if (Clock::now() < next_progress_) return;
    next_progress_ = Clock::now() + Duration{is_terminal_ ? 250 : 5000};
    shows_progress_ = true;
    const std::optional<double> done = reader.progress();
    fmt::print(stderr, "{}sluice: {} lines{} of \"{}\"{}", is_terminal_ ? "\r" : "", lines_,
               done ? fmt::format(", {:.0f}%", 100 * *done) : "", name, is_terminal_ ? "" : "\n");
  }

  // The first line shows which variables the log has. Those are read from each line, and the others are marked.
  void prepare() {
    configuration_.variables.for_each([this](Variable& variable, bool is_defined) {
      if (variable.name == "scheme" || variable.name == "https") {
        variable.read = [this, is_scheme = variable.name == "scheme"](Exchange&) {
          return is_secure_ ? (is_scheme ? "https" : "on") : (is_scheme ? "http" : "");
        };
      } else if (line_->find(variable.name) && !follows_from_request(variable.name)) {
        variable.read = [this, name = variable.name](Exchange&) { return line_->find(name); };
        logged_.push_back(&variable);
      } else if (is_defined ? (variable.sources & (source::script | source::auth_request)) != 0
                            : !follows_from_request(variable.name)) {
        configuration_.variables.add_sources(variable, source::unlogged, 0);
      }
    });
    for (Variable* variable : logged_) variable->sources &= ~source::unlogged;
    for (const auto& feature : configuration_.features) {
      if (const auto* zones = dynamic_cast<const LimitZones*>(feature.get())) simulation_ = zones->simulate();
    }
    first_ms_ = line_->unix_ms;
  }

  // A log does not say which port a request came to. A server that only redirects is passed over for one with
  // locations.
  Site choose_site(std::string_view host) const {
    std::optional<std::pair<int, Site>> best;
    for (const VirtualHosts* hosts : configuration_.addresses.all()) {
      const VirtualServer& server = hosts->find(host, nullptr);
      const bool is_named = !host.empty() && (&server != &hosts->default_server() || server.name == host);
      const int fitness =
          (server.route.block->find("location") ? 4 : 0) + (is_named ? 2 : 0) + (hosts->secured_by ? 1 : 0);
      if (!best || fitness > best->first) best = {fitness, {hosts, &server}};
    }
    if (!best) throw std::runtime_error{"the configuration has no server"};
    if (!host.empty() || best->second.server->route.block->find("location")) return best->second;
    for (const auto& server : configuration_.servers) {
      if (server->route.block->find("location") && !server->name.empty()) return choose_site(server->name);
    }
    return best->second;
  }

  Site site_for(std::string_view host) {
    if (const auto known = sites_.find(host); known != sites_.end()) return known->second;
    if (sites_.size() == most_known_hosts) sites_.clear();
    const Site site = sites_[std::string{host}] = choose_site(lower_case(host));
    if (host.empty() && configuration_.servers.size() > 1) assumed_server_ = site.server;
    return site;
  }

  bool replay_line() {
    const std::optional<IpAddress> address = IpAddress::parse(line_->client);
    if (!address && line_->client != "unix:") return false;
    if (!simulation_) prepare();
    // A line is written when its request ends, so times may be a little out of order. The clock never goes back.
    constexpr std::int64_t usual_disorder_ms = 60'000;
    out_of_order_ += line_->unix_ms < clock_ms_ - usual_disorder_ms ? 1 : 0;
    clock_ms_ = std::max(clock_ms_, line_->unix_ms);

    std::string_view host = line_->host.empty() ? options_.host : line_->host;
    if (!host.ends_with(']')) host = host.substr(0, host.rfind(':'));
    const Site site = site_for(host);
    is_secure_ = site.hosts->secured_by != nullptr;
    Request& request = exchange_.request;
    request.method = line_->method;
    request.args = request.line = request.target = line_->target;
    request.uri = take_until(request.args, '?');
    request.host = host.empty() ? site.server->name : host;
    exchange_.client = {address.value_or(IpAddress{}), 0, line_->client};
    exchange_.worker = this;
    exchange_.connection = &connection_;
    exchange_.is_replayed = true;
    if (admit(exchange_, *site.hosts)) return true;
    exchange_.routing.server = site.server;

    simulation_->begin(exchange_, clock_ms_);
    const Task<Verdict> routing = predict_request(exchange_);
    while (routing.running()) loop_.poll();
    try {
      routing.result();
    } catch (const std::runtime_error&) {
      // The gateway would have answered this request with an error of its own, and the limits so far would have counted
      // it.
    }
    simulation_->end(exchange_);
    return true;
  }

  Configuration& configuration_;
  const ReplayOptions& options_;
  Loop loop_;
  std::map<std::size_t, std::shared_ptr<void>> objects_;
  TaskGroup spawned_;
  ConnectionInfo connection_;
  Exchange exchange_{*this};
  LogLineParser parser_{exchange_.arena};
  const LogLine* line_ = nullptr;
  std::vector<Variable*> logged_;
  std::unique_ptr<LimitSimulation> simulation_;
  StringMap<Site> sites_;
  const VirtualServer* assumed_server_ = nullptr;
  bool is_secure_ = false;

  std::int64_t lines_ = 0;
  std::int64_t unreadable_ = 0;
  std::int64_t first_unreadable_ = 0;
  std::int64_t out_of_order_ = 0;
  std::int64_t first_ms_ = 0;
  std::int64_t clock_ms_ = 0;
  bool is_terminal_ = ::isatty(STDERR_FILENO) == 1;
  bool shows_progress_ = false;
  Instant next_progress_;
};

}  // namespace

void replay_logs(Configuration& configuration, const ReplayOptions& options) {
  Replay replay{configuration, options};
  for (const std::string& name : options.logs) replay.run(name);
  const Json report = replay.report();
  fmt::print(
      "{}", options.as_json ? report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n' : replay_table(report));
}

}  // namespace sluice
