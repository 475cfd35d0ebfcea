#include "support/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>
#include <iterator>
#include <sstream>

#include <fmt/format.h>

#include "support/descriptor.hpp"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

Descriptor open_file(const std::string& path, int flags) {
  Descriptor file{::open(path.c_str(), flags | O_CLOEXEC, 0600)};
  if (!file) throw_errno("open " + path);
  return file;
}

std::vector<char*> pointers(std::vector<std::string>& strings) {
  std::vector<char*> result(strings.size() + 1);
  for (std::size_t i = 0; i < strings.size(); ++i) result[i] = strings[i].data();
  return result;
}

// Positions in /proc/PID/stat, counted from the field after the name.
enum StatField { state = 0, parent = 1, user_ticks = 11, system_ticks = 12 };

/// Empty if the process is gone.
std::string stat_field(pid_t pid, StatField field) {
  const std::string text = read_file(fmt::format("/proc/{}/stat", pid));
  std::istringstream fields{text.substr(text.rfind(')') + 1)};
  std::string value;
  for (int i = 0; i <= field; ++i) fields >> value;
  return value;
}

std::size_t memory_field(pid_t pid, std::string_view name) {
  // A sanitizer holds on to what has been freed.
  if (std::getenv("SLUICE_IGNORE_MEMORY") != nullptr) return 0;
  const std::string text = read_file(fmt::format("/proc/{}/status", pid));
  const auto at = text.find(name);
  if (at == std::string::npos) throw std::runtime_error{"the process has ended"};
  return std::stoul(text.substr(at + name.size())) * KiB;
}

}  // namespace

Process::Process(std::vector<std::string> command, const ProcessOptions& options) : name_{command.at(0)} {
  capture_.write("in", options.input);
  const Descriptor in = open_file(capture_.path("in"), O_RDONLY);
  const Descriptor out = open_file(capture_.path("out"), O_WRONLY | O_CREAT | O_APPEND);
  const Descriptor err = open_file(capture_.path("err"), O_WRONLY | O_CREAT | O_APPEND);
  const std::string folder = options.folder.empty() ? capture_.path("cwd") : options.folder;
  fs::create_directories(folder);

  std::vector<std::string> variables = options.env;  // getenv() takes the first match
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  const std::vector<char*> argv = pointers(command);
  const std::vector<char*> envp = pointers(variables);
  const std::string failure = "cannot run " + name_ + "\n";
  const pid_t test = ::getpid();

  pid_ = ::fork();
  if (pid_ < 0) throw_errno("fork");
  if (pid_ > 0) return;

  // Other threads may hold locks, so from here on nothing allocates.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != test) ::_exit(127);
  // A test runner may ignore these, and a child would inherit that.
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE}) std::signal(number, SIG_DFL);
  ::dup2(in.get(), STDIN_FILENO);
  ::dup2(options.out >= 0 ? options.out : out.get(), STDOUT_FILENO);
  ::dup2(options.err >= 0 ? options.err : err.get(), STDERR_FILENO);
  if (options.open_files) ::setrlimit(RLIMIT_NOFILE, &*options.open_files);
  if (::chdir(folder.c_str()) == 0) ::execvpe(argv[0], argv.data(), envp.data());
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, failure.data(), failure.size());
  ::_exit(127);
}

Process::~Process() {
  if (!running()) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

bool Process::running() {
  int status = 0;
  if (!status_ && ::waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !status_;
}

void Process::signal(int number) {
  // Once the child is reaped, its id may be someone else's.
  if (running()) ::kill(pid_, number);
}

void Process::freeze() {
  signal(SIGSTOP);
  if (!eventually([this] { return stat_field(pid_, state) == "T"; })) throw std::runtime_error{name_ + " did not stop"};
}

int Process::wait() {
  if (!eventually([this] { return !running(); })) throw std::runtime_error{name_ + " did not exit"};
  return *status_;
}

std::size_t Process::rss() const { return memory_field(pid_, "VmRSS:"); }

std::size_t Process::peak_rss() const { return memory_field(pid_, "VmHWM:"); }

Duration Process::cpu_time() const {
  const long ticks = std::stol(stat_field(pid_, user_ticks)) + std::stol(stat_field(pid_, system_ticks));
  return Duration{ticks * 1000 / ::sysconf(_SC_CLK_TCK)};
}

std::size_t Process::open_descriptors() const {
  return std::distance(fs::directory_iterator{fmt::format("/proc/{}/fd", pid_)}, {});
}

std::vector<pid_t> Process::children() const {
  // /proc/PID/task/TID/children would be shorter, but not every kernel has it.
  std::vector<pid_t> found;
  for (const auto& entry : fs::directory_iterator{"/proc"}) {
    const pid_t pid = std::atoi(entry.path().filename().c_str());
    if (pid > 0 && stat_field(pid, parent) == std::to_string(pid_) && is_alive(pid)) found.push_back(pid);
  }
  return found;
}

Outcome run(std::vector<std::string> command, const ProcessOptions& options) {
  Process process{std::move(command), options};
  const int status = process.wait();
  return {status, process.out(), process.err()};
}

bool is_alive(pid_t pid) {
  const std::string letter = stat_field(pid, state);
  return !letter.empty() && letter != "Z" && letter != "X";
}

bool allow_descriptors(std::size_t count) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_max < count) return false;
  if (limit.rlim_cur < count) limit.rlim_cur = count;
  return ::setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

}  // namespace sluice::test
