#include "server/daemon.hpp"

#include <algorithm>
#include <csignal>
#include <optional>

#include <fmt/format.h>

#include "server/control.hpp"
#include "server/process.hpp"
#include "server/worker_pool.hpp"

namespace sluice {
namespace {

// The main thread's part: it starts, reloads and stops, and serves no request.
class Daemon {
 public:
  Daemon(const ConfigSource& source, std::span<const FeatureFactory> features, ProcessState& process,
         std::shared_ptr<Configuration> first)
      : source_(source),
        features_(features),
        process_(process),
        metrics_(process.metrics),
        pid_file_(first->process.pid_file),
        signals_(loop_, [this](int signal) { on_signal(signal); }),
        control_(loop_, first->process.pid_file, [this](std::string_view command) { return execute(command); }),
        workers_(loop_, metrics_) {
    activate(std::move(first));
    std::vector<std::string> addresses;
    for (const ListenSettings& socket : current_->addresses.sockets()) addresses.push_back(socket.shown);
    log(Level::notice, "sluice/{} is ready on {}", SLUICE_VERSION, fmt::join(addresses, ", "));
  }

  void run() { loop_.run(); }

 private:
  Listeners listeners_for(const Configuration& configuration) const {
    Listeners listeners;
    for (const ListenSettings& settings : configuration.addresses.sockets()) {
      const auto kept = std::ranges::find(listeners_, settings.endpoint, &Listener::endpoint);
      listeners.push_back(kept != listeners_.end() ? *kept : std::make_shared<Listener>(settings));
    }
    return listeners;
  }

  // Whatever can fail comes first, so that a failure leaves the old configuration serving.
  void activate(std::shared_ptr<Configuration> next) {
    Listeners listeners = listeners_for(*next);
    for (const auto& file : next->log_files) file->open();
    if (!current_ && next->process.user) switch_user(*next->process.user, source_.prefix / "data");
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

  ControlReply reload() {
    try {
      if (draining_) throw std::runtime_error{"sluice is shutting down"};
      std::shared_ptr<Configuration> next = load_configuration(source_, features_, process_);
      if (next->process.pid_file != current_->process.pid_file) throw ConfigError{R"(changing "pid" needs a restart)"};
      activate(std::move(next));
    } catch (const std::exception& error) {
      metrics_.failed_reloads->add();
      log(Level::emerg, "the configuration was not reloaded: {}", error.what());
      return {false, fmt::format("sluice: [emerg] {}\n", error.what())};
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

  ControlReply drain() {
    if (std::exchange(draining_, true)) return {};
    workers_.drain(current_->process.shutdown_timeout, [this] { loop_.stop(); });
    listeners_.clear();
    log(Level::notice, "draining connections before shutting down");
    return {};
  }

  ControlReply stop() {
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
      case SIGUSR2: log(Level::warn, "USR2 is ignored: this version cannot hand over to a new binary"); break;
      case SIGINT: stop(); break;
      default: drain();
    }
  }

  const ConfigSource& source_;
  std::span<const FeatureFactory> features_;
  ProcessState& process_;
  ServerMetrics metrics_;
  PidFile pid_file_;
  Loop loop_;
  Signals signals_;
  ControlServer control_;
  std::shared_ptr<const Configuration> current_;
  Listeners listeners_;
  WorkerPool workers_;
  bool draining_ = false;
};

// Letting go of the process's log is what flushes it.
struct ProcessLogScope {
  ~ProcessLogScope() { set_process_log(nullptr); }
};

}  // namespace

void run_daemon(const ConfigSource& source, std::span<const FeatureFactory> features) {
  ProcessState process;
  std::shared_ptr<Configuration> first = load_configuration(source, features, process);
  raise_descriptor_limit();
  // Static, so that a child that fails has said why before its parent exits.
  static std::optional<Detachment> detachment;
  if (first->process.daemon) detachment.emplace();
  const ProcessLogScope log_scope;
  Daemon daemon{source, features, process, std::move(first)};
  if (detachment) detachment->ready();
  daemon.run();
}

}  // namespace sluice
