#include "server/daemon.hpp"

#include <algorithm>
#include <csignal>
#include <optional>

#include <fmt/format.h>

#include "server/control.hpp"
#include "server/init_process.hpp"
#include "server/process.hpp"
#include "server/service_manager.hpp"
#include "server/worker_pool.hpp"
#include "sluice/base/text.hpp"

namespace sluice {
namespace {

// The main thread's work: it starts, reloads and stops the workers, and serves no request.
class Daemon {
 public:
  Daemon(const ConfigSource& source, const Invocation& invocation, std::span<const FeatureFactory> features,
         ProcessState& process, std::shared_ptr<Configuration> first)
      : source_(source),
        invocation_(invocation),
        features_(features),
        process_(process),
        metrics_(process.metrics),
        signals_(loop_, [this](int signal) { on_signal(signal); }),
        listeners_(first_listeners(*first)),
        pid_file_(first->process.pid_file),
        control_(loop_, first->process.pid_file, [this](std::string_view command) { return execute(command); }),
        workers_(loop_, metrics_),
        service_(loop_, [this] { return workers_.is_responsive(); }) {
    const bool is_upgrade = !handover::is_primary();
    if (!is_upgrade) pid_file_.write_own_pid();
    activate(std::move(first));
    if (is_upgrade) {
      pid_file_.write_own_pid();
      notify_predecessor();
    } else {
      service_.ready();
    }
    std::vector<std::string> addresses;
    for (const ListenSettings& socket : current_->addresses.sockets()) addresses.push_back(socket.shown);
    log(Level::notice, "sluice/{} is ready on {}", SLUICE_VERSION, fmt::join(addresses, ", "));
  }

  void run() { loop_.run(); }

 private:
  // A script that waits for the pid file can then connect at once. If the file exists already, its lock comes first,
  // because that gives the clearer error for a second start.
  static Listeners first_listeners(const Configuration& configuration) {
    std::error_code reported_by_pid_file;
    return std::filesystem::exists(configuration.process.pid_file, reported_by_pid_file)
               ? Listeners{}
               : listeners_for(configuration, {});
  }

  static Listeners listeners_for(const Configuration& configuration, const Listeners& open) {
    Listeners listeners;
    for (const ListenSettings& settings : configuration.addresses.sockets()) {
      const auto kept = std::ranges::find(open, settings.endpoint, &Listener::endpoint);
      listeners.push_back(kept != open.end() ? *kept : std::make_shared<Listener>(settings));
    }
    return listeners;
  }

  // Whatever can fail comes first, so that a failure leaves the old configuration serving.
  void activate(std::shared_ptr<Configuration> next) {
    Listeners listeners = listeners_for(*next, listeners_);
    std::vector<std::filesystem::path> log_paths;
    for (const auto& file : next->log_files) {
      file->open();
      if (file->path().is_absolute()) log_paths.push_back(file->path());
    }
    std::vector<std::filesystem::path> folders{source_.prefix / "data"};
    folders.insert(folders.end(), next->temp_folders.begin(), next->temp_folders.end());
    if (!current_ && next->process.user) switch_user(*next->process.user, folders, log_paths);
    for (const std::filesystem::path& folder : next->temp_folders) prepare_temp_folder(folder);
    for (const auto& feature : next->features) feature->start();

    set_process_log(next->process.error_log);
    for (const std::string& warning : next->warnings) log_message(Level::warn, warning);
    workers_.serve(released_on_main_thread(next), listeners);
    listeners_ = std::move(listeners);
    current_ = std::move(next);
  }

  // Freeing a configuration can take long, as it may close logs or stop the private Redis.
  std::shared_ptr<const Configuration> released_on_main_thread(std::shared_ptr<const Configuration> owner) {
    const Configuration* configuration = owner.get();
    return {configuration, [&loop = loop_, owner = std::move(owner)](const Configuration*) mutable {
              loop.post([last = std::move(owner)] {});
            }};
  }

  void require_steady_state() const {
    if (draining_) throw std::runtime_error{"sluice is shutting down"};
    if (successor_ && successor_->pending()) throw std::runtime_error{"a new binary is starting"};
  }

  ControlReply reload() {
    if (!draining_) service_.reloading();
    ControlReply reply = load_again();
    if (!draining_) service_.ready();
    return reply;
  }

  ControlReply load_again() {
    try {
      require_steady_state();
      std::shared_ptr<Configuration> next = load_configuration(source_, features_, process_);
      if (next->process.pid_file != current_->process.pid_file) throw ConfigError{R"(changing "pid" needs a restart)"};
      activate(std::move(next));
    } catch (const std::exception& error) {
      metrics_.failed_reloads->add();
      for (std::string_view problems = error.what(); !problems.empty();)
        log(Level::emerg, "the configuration was not reloaded: {}", take_until(problems, '\n'));
      return {false, emergency_lines(error)};
    }
    metrics_.good_reloads->add();
    log(Level::notice, "the configuration was reloaded");
    ControlReply reply;
    for (const std::string& warning : current_->warnings) reply.text += fmt::format("sluice: [warn] {}\n", warning);
    return reply;
  }

  ControlReply reopen_logs() {
    ControlReply reply;
    for (const auto& file : current_->log_files) {
      try {
        file->reopen();
      } catch (const std::exception& error) {
        log_message(Level::error, error.what());
        reply = {false, fmt::format("{}sluice: [error] {}\n", reply.text, error.what())};
      }
    }
    return reply;
  }

  void upgrade() {
    try {
      require_steady_state();
      if (is_child_of_own_init()) throw std::runtime_error{"its container would end; start a new container instead"};
      successor_.emplace(loop_, invocation_, [this](bool serves) { on_successor(serves); });
      log(Level::notice, "started a new binary as process {}", successor_->pid());
    } catch (const std::exception& error) {
      log(Level::emerg, "the binary was not replaced: {}", error.what());
    }
  }

  void on_successor(bool serves) {
    if (!serves) return log(Level::emerg, "the binary was not replaced: the new one did not start");
    handover::set_primary(false);
    service_.hand_over_to(successor_->pid());
    control_.stop_accepting();
    log(Level::notice, "process {} has taken over", successor_->pid());
    drain();
  }

  ControlReply drain() {
    if (std::exchange(draining_, true)) return {};
    if (handover::is_primary()) successor_.reset();
    service_.stopping();
    workers_.drain(current_->process.shutdown_timeout, handover::is_primary(), [this] { loop_.stop(); });
    listeners_.clear();
    log(Level::notice, "draining connections before shutting down");
    return {};
  }

  ControlReply stop() {
    service_.stopping();
    log(Level::notice, "stopping");
    loop_.stop();
    return {};
  }

  ControlReply execute(std::string_view command) {
    if (command == "reload") return reload();
    if (command == "reopen") return reopen_logs();
    if (command == "quit") return drain();
    if (command == "stop") return stop();
    return {false, "sluice: unknown command\n"};
  }

  void on_signal(int signal) {
    switch (signal) {
      case SIGHUP: reload(); break;
      case SIGUSR1: reopen_logs(); break;
      case SIGUSR2: upgrade(); break;
      case SIGINT: stop(); break;
      default: drain();
    }
  }

  const ConfigSource& source_;
  const Invocation& invocation_;
  std::span<const FeatureFactory> features_;
  ProcessState& process_;
  ServerMetrics metrics_;
  Loop loop_;
  Signals signals_;
  Listeners listeners_;
  PidFile pid_file_;
  ControlServer control_;
  std::shared_ptr<const Configuration> current_;
  WorkerPool workers_;
  ServiceManager service_;
  std::optional<Successor> successor_;
  bool draining_ = false;
};

// Releasing the process's log flushes it.
struct ProcessLogScope {
  ~ProcessLogScope() { set_process_log(nullptr); }
};

}  // namespace

void run_daemon(const ConfigSource& source, const Invocation& invocation, std::span<const FeatureFactory> features) {
  stand_in_for_init();
  const bool is_upgrade = handover::receive();
  ProcessState process;
  std::shared_ptr<Configuration> first = load_configuration(source, features, process);
  raise_descriptor_limit();
  // The object is static, so that a child that fails reports its error before the parent exits.
  static std::optional<Daemonizer> daemonizer;
  set_priority_and_core_limit(first->process.priority, first->process.largest_core);
  // A container would end as soon as the gateway had detached.
  if (first->process.daemon && !is_upgrade && !is_child_of_own_init()) daemonizer.emplace();
  const ProcessLogScope log_scope;
  Daemon daemon{source, invocation, features, process, std::move(first)};
  if (daemonizer) daemonizer->ready();
  daemon.run();
}

}  // namespace sluice
