#include "redis/private_server.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/wait.h>

#include <csignal>

#include "base/process_handle.hpp"
#include "net/socket_address.hpp"
#include "redis/append_only_files.hpp"
#include "redis/resp.hpp"
#include "sluice/base/data_folder.hpp"
#include "sluice/base/log.hpp"

namespace sluice::redis {
namespace {

using namespace std::chrono_literals;

constexpr const char* lock_name = " lock";
constexpr const char* pipe_write_name = " lifeline held";
constexpr const char* pipe_read_name = " lifeline given";
constexpr auto longest_wait_for_lock = 10s;
constexpr auto longest_load = 120s;
constexpr int longest_shutdown_ms = 30'000;

bool becomes_readable(const Descriptor& descriptor, int milliseconds) {
  pollfd watched{descriptor.get(), POLLIN};
  return ::poll(&watched, 1, milliseconds) > 0;
}

bool command_succeeds(const std::string& path, const std::string& command) {
  const Descriptor socket = connect_blocking({.path = path});
  if (!socket || ::send(socket.get(), command.data(), command.size(), MSG_NOSIGNAL) != std::ssize(command))
    return false;
  char first = 0;
  return becomes_readable(socket, 1000) && ::read(socket.get(), &first, 1) == 1 && first == '+';
}

// The child gets its own process group, so that Ctrl-C does not stop it before the gateway has drained. It inherits
// only its log, the lock and the shutdown pipe.
pid_t spawn_redis(const std::vector<std::string>& arguments, const std::filesystem::path& log_file,
                  const Descriptor& lock, const Descriptor& shutdown_pipe) {
  const std::filesystem::path folder = log_file.parent_path();
  const std::filesystem::path log_name = log_file.filename();
  std::vector<const char*> command{"redis-server"};
  for (const std::string& argument : arguments) command.push_back(argument.c_str());
  command.push_back(nullptr);
  const char* const environment[] = {nullptr};
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  ::posix_spawn_file_actions_adddup2(&actions, shutdown_pipe.get(), 0);
  ::posix_spawn_file_actions_adddup2(&actions, lock.get(), 3);
  ::posix_spawn_file_actions_addopen(&actions, 1, log_name.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600);
  ::posix_spawn_file_actions_adddup2(&actions, 1, 2);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, 4);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t none;
  ::sigemptyset(&none);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

  pid_t child = 0;
  errno = ::posix_spawnp(&child, command[0], &actions, &attributes, const_cast<char* const*>(command.data()),
                         const_cast<char* const*>(environment));
  const int error = errno;
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    throw std::system_error{error, std::generic_category(),
                            R"(cannot run redis-server; install it, or name a Redis in a "redis" block)"};
  }
  return child;
}

}  // namespace

PrivateServer::PrivateServer(std::filesystem::path folder, Kind kind)
    : folder_(std::move(folder)), kind_(kind), name_(kind == Kind::data ? "redis" : "cache") {}

PrivateServer::~PrivateServer() {
  if (supervisor_.joinable()) {
    ::eventfd_write(stop_.get(), 1);
    supervisor_.join();
  }
  if (handover::is_primary()) terminate();
}

std::string PrivateServer::socket_path() const { return folder_ / (name_ + ".sock"); }

// Returns the names and values of the settings that can change while Redis runs.
std::vector<std::string> PrivateServer::settings() const {
  return {"maxmemory", std::to_string(most_bytes_), "appendfsync", "no"};
}

void PrivateServer::apply_settings() const {
  RedisWords words{"CONFIG", "SET"};
  for (const std::string& word : settings()) words.add(word);
  std::string command;
  append_command(command, words);
  command_succeeds(socket_path(), command);
}

void PrivateServer::start(std::uint64_t most_bytes) {
  most_bytes_ = most_bytes;
  if (supervisor_.joinable()) return apply_settings();
  prepare_data_folder(folder_);
  stop_ = Descriptor{::eventfd(0, EFD_CLOEXEC)};
  if (!stop_) throw_errno("cannot start the private Redis");
  if (adopt()) {
    apply_settings();
  } else {
    start_new_process();
  }
  offers_.emplace_back(name_ + lock_name, lock_);
  offers_.emplace_back(name_ + pipe_write_name, shutdown_pipe_write_);
  offers_.emplace_back(name_ + pipe_read_name, shutdown_pipe_read_);
  supervisor_ = std::thread{[this] { supervise(); }};
}

// Takes over the server of the old binary during an upgrade. The shutdown pipe's owner is that server's process.
bool PrivateServer::adopt() {
  lock_ = handover::take(name_ + lock_name);
  shutdown_pipe_write_ = handover::take(name_ + pipe_write_name);
  shutdown_pipe_read_ = handover::take(name_ + pipe_read_name);
  if (lock_) process_ = watch_process(::fcntl(shutdown_pipe_read_.get(), F_GETOWN));
  return static_cast<bool>(lock_);
}

void PrivateServer::start_new_process() {
  lock_folder();
  std::filesystem::remove(folder_ / (name_ + ".log"));
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) throw_errno("cannot start the private Redis");
  shutdown_pipe_read_ = Descriptor{ends[0]};
  shutdown_pipe_write_ = Descriptor{ends[1]};
  if (!may_launch()) return;
  launch();
  wait_until_it_answers(Clock::now() + longest_load);
}

// Redis inherits the lock, so this also waits for a Redis that has briefly outlived a killed gateway.
void PrivateServer::lock_folder() {
  lock_ = Descriptor{::open((folder_ / (name_ + ".lock")).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
  if (!lock_) throw_errno("cannot lock \"" + folder_.string() + '"');
  for (const Instant deadline = Clock::now() + longest_wait_for_lock; ::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0;) {
    if (Clock::now() > deadline) throw std::runtime_error{"another sluice is using \"" + folder_.string() + '"'};
    std::this_thread::sleep_for(20ms);
  }
}

void PrivateServer::launch() {
  std::vector<std::string> arguments{"--port",
                                     "0",
                                     "--unixsocket",
                                     name_ + ".sock",
                                     "--unixsocketperm",
                                     "600",
                                     "--appendonly",
                                     kind_ == Kind::data ? "yes" : "no",
                                     "--save",
                                     "",
                                     "--dbfilename",
                                     kind_ == Kind::data ? "dump.rdb" : "unused.rdb",
                                     "--maxmemory-policy",
                                     "noeviction",
                                     "--loglevel",
                                     "warning"};
  arguments.insert(arguments.end(), {"--aof-load-truncated", stopped_cleanly(folder_) ? "no" : "yes"});
  const std::vector<std::string> changing = settings();
  for (std::size_t i = 0; i < changing.size(); ++i) arguments.push_back((i % 2 == 0 ? "--" : "") + changing[i]);
  const pid_t child = spawn_redis(arguments, folder_ / (name_ + ".log"), lock_, shutdown_pipe_read_);
  process_ = watch_process(child);
  has_loaded_ = false;
  const int shutdown_pipe = shutdown_pipe_read_.get();
  if (!process_ || ::fcntl(shutdown_pipe, F_SETOWN, child) != 0 || ::fcntl(shutdown_pipe, F_SETSIG, SIGTERM) != 0 ||
      ::fcntl(shutdown_pipe, F_SETFL, O_ASYNC) != 0) {
    const int error = errno;
    ::kill(child, SIGKILL);
    throw std::system_error{error, std::generic_category(), "cannot watch over the private Redis"};
  }
}

// Redis would not notice a truncated file, and would treat a folder without a manifest as empty.
bool PrivateServer::may_launch() {
  const std::optional<std::string> advice = kind_ == Kind::data ? advice_on_loss(folder_) : std::nullopt;
  if (advice && std::exchange(last_logged_error_, *advice) != *advice) {
    log(Level::crit, "the private redis-server is not started, so routes that need it fail: {}", *advice);
  }
  return !advice;
}

void PrivateServer::log_start_failure(const std::string& end) {
  if (std::exchange(last_logged_error_, end) == end) return;
  log(Level::crit, R"(the private redis-server {} as it started, so routes that need it fail; see "{}". {})", end,
      (folder_ / (name_ + ".log")).string(), kind_ == Kind::data ? advice_on_damage(folder_) : "");
}

// A failure is only logged, so that routes which need no Redis are still served.
void PrivateServer::wait_until_it_answers(Instant deadline) {
  while (process_ && Clock::now() < deadline) {
    if (command_succeeds(socket_path(), "PING\r\n")) {
      has_loaded_ = true;
      if (kind_ == Kind::data) forget_clean_stop(folder_);
      return last_logged_error_.clear();
    }
    if (const std::optional<std::string> end = wait_for_exit(2)) return log_start_failure(*end);
    if (becomes_readable(stop_, 0)) return;
  }
}

std::optional<std::string> PrivateServer::wait_for_exit(int milliseconds) {
  if (!becomes_readable(process_, milliseconds)) return std::nullopt;
  siginfo_t end{};
  const bool reaped = ::waitid(P_PIDFD, process_.get(), &end, WEXITED) == 0;
  process_ = Descriptor{};
  if (!reaped) return "ended";
  return fmt::format("ended with {} {}", end.si_code == CLD_EXITED ? "status" : "signal", end.si_status);
}

void PrivateServer::supervise() {
  int pause_ms = 0;
  while (true) {
    // Redis may still be loading after the start has stopped waiting for it, or after an upgrade.
    wait_until_it_answers(Instant::max());
    const Instant since = Clock::now();
    pollfd watched[] = {{stop_.get(), POLLIN}, {process_.get(), POLLIN}};
    if (process_ && ::poll(watched, 2, -1) < 0) continue;
    if (watched[0].revents != 0) return;
    while (!handover::is_primary()) {
      if (becomes_readable(stop_, 50)) return;
    }
    if (process_)
      log(Level::error, "the private redis-server {}, and is restarted", wait_for_exit(0).value_or("ended"));
    pause_ms = Clock::now() - since > 10s ? 0 : std::clamp(2 * pause_ms, 50, 2000);
    if (becomes_readable(stop_, pause_ms)) return;
    try {
      if (may_launch()) launch();
    } catch (const std::exception& error) {
      log_message(Level::error, error.what());
    }
  }
}

void PrivateServer::terminate() {
  for (const int signal : {SIGTERM, SIGKILL}) {
    if (!process_) return;
    if (signal == SIGKILL) log(Level::error, "the private redis-server did not stop in time, and is killed");
    signal_process(process_, signal);
    const bool is_clean = wait_for_exit(longest_shutdown_ms) == "ended with status 0";
    // A Redis that is stopped while it loads has not yet cut a torn command from its file.
    if (is_clean && has_loaded_ && kind_ == Kind::data) record_clean_stop(folder_);
  }
}

}  // namespace sluice::redis
