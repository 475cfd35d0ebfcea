#include "server/process.hpp"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>

#include <fmt/core.h>

#include "sluice/base/log.hpp"

namespace sluice {
namespace {

int open_signal_descriptor() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGQUIT, SIGINT, SIGHUP, SIGUSR1, SIGUSR2}) ::sigaddset(&signals, signal);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  const int descriptor = ::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
  if (descriptor < 0) throw_errno("cannot receive signals");
  return descriptor;
}

constexpr const char* pid_file_name = "pid file ";

Descriptor open_locked(const std::filesystem::path& path) {
  if (Descriptor inherited = handover::take(pid_file_name + path.string())) return inherited;
  std::error_code reported_by_open;
  std::filesystem::create_directories(path.parent_path(), reported_by_open);
  Descriptor file{::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644)};
  if (!file) throw_errno(fmt::format("cannot open the pid file \"{}\"", path.string()));
  if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    throw std::runtime_error{fmt::format("sluice is already running with the pid file \"{}\"", path.string())};
  }
  return file;
}

}  // namespace

PidFile::PidFile(std::filesystem::path path)
    : path_(std::move(path)), file_(open_locked(path_)), offer_(pid_file_name + path_.string(), file_) {}

PidFile::~PidFile() {
  if (handover::is_primary()) ::unlink(path_.c_str());
}

// The file is overwritten and then truncated, so that a reader never finds it empty.
void PidFile::write_own_pid() {
  const std::string pid = fmt::format("{}\n", ::getpid());
  if (::pwrite(file_.get(), pid.data(), pid.size(), 0) < 0 ||
      ::ftruncate(file_.get(), static_cast<off_t>(pid.size())) != 0) {
    throw_errno(fmt::format("cannot write the pid file \"{}\"", path_.string()));
  }
}

Daemonizer::Daemonizer() {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) throw_errno("cannot detach");
  const Descriptor from_child{ends[0]};
  to_parent_ = Descriptor{ends[1]};
  const pid_t child = ::fork();
  if (child < 0) throw_errno("cannot detach");
  if (child > 0) {
    to_parent_ = Descriptor{};
    char byte = 0;
    ::_exit(::read(from_child.get(), &byte, 1) == 1 ? 0 : 1);
  }
  ::setsid();
}

void Daemonizer::ready() {
  const Descriptor nothing{::open("/dev/null", O_RDWR | O_CLOEXEC)};
  for (const int standard : {0, 1, 2}) ::dup2(nothing.get(), standard);
  if (::write(to_parent_.get(), "1", 1) != 1) log(Level::warn, "the process that started sluice has gone");
}

Signals::Signals(Loop& loop, std::function<void(int)> on_signal)
    : descriptor_(open_signal_descriptor()), readiness_(loop, descriptor_), on_signal_(std::move(on_signal)) {
  watch();
}

void Signals::watch() {
  readiness_.watch([this] {
    watch();
    signalfd_siginfo received{};
    while (::read(descriptor_, &received, sizeof received) > 0) on_signal_(static_cast<int>(received.ssi_signo));
  });
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

void set_priority_and_core_limit(std::optional<int> priority, std::optional<std::uint64_t> largest_core) {
  const auto complain = [](const char* name) {
    log(Level::alert, "cannot apply \"{}\": {}", name, std::generic_category().message(errno));
  };
  if (priority && ::setpriority(PRIO_PROCESS, 0, *priority) != 0) complain("worker_priority");
  const rlimit limit{largest_core.value_or(0), largest_core.value_or(0)};
  if (largest_core && ::setrlimit(RLIMIT_CORE, &limit) != 0) complain("worker_rlimit_core");
}

void prepare_temp_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && ::access(folder.c_str(), W_OK | X_OK) != 0) error = {errno, std::generic_category()};
  if (error) throw std::system_error{error, fmt::format("cannot keep temporary files in \"{}\"", folder.string())};
}

void switch_user(const Directive& user, const std::vector<std::filesystem::path>& folders,
                 const std::vector<std::filesystem::path>& files) {
  const passwd* account = ::getpwnam(user[0].text().c_str());
  if (account && account->pw_uid == ::geteuid()) return;
  if (::geteuid() != 0)
    return log(Level::warn, R"({}: "user" is ignored, as sluice is not root)", user.position.text());
  if (!account) user.fail("unknown user \"" + user[0].shown() + '"');
  const uid_t uid = account->pw_uid;
  gid_t gid = account->pw_gid;
  if (user.args.size() > 1) {
    const group* named = ::getgrnam(user[1].text().c_str());
    if (!named) user.fail("unknown group \"" + user[1].shown() + '"');
    gid = named->gr_gid;
  }
  for (const std::filesystem::path& folder : folders) {
    if (std::filesystem::create_directories(folder) && ::chown(folder.c_str(), uid, gid) != 0)
      throw_errno(fmt::format(R"(cannot give "{}" to "{}")", folder.string(), user[0].shown()));
  }
  for (const std::filesystem::path& file : files) {
    const bool is_plain_file = std::filesystem::is_regular_file(std::filesystem::symlink_status(file));
    if (is_plain_file && ::lchown(file.c_str(), uid, -1) != 0)
      throw_errno("cannot give a log to \"" + user[0].shown() + '"');
  }
  if (::initgroups(user[0].text().c_str(), gid) != 0 || ::setgid(gid) != 0 || ::setuid(uid) != 0) {
    throw_errno("cannot become \"" + user[0].shown() + '"');
  }
}

}  // namespace sluice
