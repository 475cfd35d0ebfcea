#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <ostream>

#include <spdlog/async.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include "sluice/base/descriptor.hpp"
#include "sluice/base/log.hpp"
#include "sluice/base/metrics.hpp"

namespace sluice {
namespace {

constexpr std::size_t most_queued_writes = 1024;
constexpr std::size_t most_queued_bytes = 8 * 1024 * 1024;
constexpr Duration patience_when_closing{1000};

// The output of spdlog's ostream sink. Its file sinks block for good on a pipe that nobody reads, which would stop the
// process from exiting.
class DescriptorOutput final : public std::streambuf {
 public:
  DescriptorOutput(Descriptor descriptor, std::shared_ptr<Counter> dropped_lines)
      : descriptor_(std::move(descriptor)), dropped_lines_(std::move(dropped_lines)) {}

  bool reserve(std::string_view lines) {
    const std::size_t writes = ++queued_writes_;
    const std::size_t bytes = queued_bytes_ += lines.size();
    if (writes < most_queued_writes && bytes <= most_queued_bytes) return true;
    release(lines);
    drop(lines);
    return false;
  }

  void replace(const Descriptor& descriptor) { ::dup3(descriptor.get(), descriptor_.get(), O_CLOEXEC); }
  void give_up_at(Instant deadline) { give_up_at_ = deadline; }
  void drop(std::string_view lines) { dropped_lines_->add(std::ranges::count(lines, '\n')); }

 private:
  std::streamsize xsputn(const char* text, std::streamsize size) override {
    const std::string_view lines{text, static_cast<std::size_t>(size)};
    drop(write_what_fits(lines));
    release(lines);
    return size;
  }

  void release(std::string_view lines) {
    --queued_writes_;
    queued_bytes_ -= lines.size();
  }

  std::string_view write_what_fits(std::string_view lines) {
    struct stat status {};
    const bool can_block = ::fstat(descriptor_.get(), &status) != 0 || !S_ISREG(status.st_mode);
    while (!lines.empty() && (!can_block || wait_for_room())) {
      const std::string_view piece = can_block ? atomic_piece(lines) : lines;
      const ssize_t written = ::write(descriptor_.get(), piece.data(), piece.size());
      if (written < 0 && errno != EINTR && errno != EAGAIN) break;
      lines.remove_prefix(std::max<ssize_t>(written, 0));
    }
    return lines;
  }

  // A pipe that has room takes PIPE_BUF bytes without blocking, and without mixing them with another writer's.
  static std::string_view atomic_piece(std::string_view lines) {
    const std::string_view piece = lines.substr(0, PIPE_BUF);
    const std::size_t line_end = piece.rfind('\n');
    return line_end == std::string_view::npos ? piece : piece.substr(0, line_end + 1);
  }

  bool wait_for_room() const {
    pollfd request{descriptor_.get(), POLLOUT, 0};
    while (Clock::now() < give_up_at_.load()) {
      if (::poll(&request, 1, 100) > 0) return true;
    }
    return false;
  }

  Descriptor descriptor_;
  std::shared_ptr<Counter> dropped_lines_;
  std::atomic<std::size_t> queued_writes_{0};
  std::atomic<std::size_t> queued_bytes_{0};
  std::atomic<Instant> give_up_at_{Instant::max()};
};

}  // namespace

struct LogFile::Impl {
  bool is_standard_stream() const { return path == "stdout" || path == "stderr"; }

  Descriptor open_descriptor() const {
    if (is_standard_stream()) return Descriptor{::fcntl(path == "stdout" ? 1 : 2, F_DUPFD_CLOEXEC, 3)};
    std::error_code reported_by_open;
    std::filesystem::create_directories(path.parent_path(), reported_by_open);
    Descriptor descriptor{::open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644)};
    if (!descriptor) throw_errno("cannot open the log \"" + shown + '"');
    return descriptor;
  }

  std::filesystem::path path;
  std::string shown;
  std::shared_ptr<Counter> dropped_lines;
  std::unique_ptr<DescriptorOutput> output;
  std::ostream stream{nullptr};
  std::shared_ptr<spdlog::async_logger> logger;
  // The writer is declared last, so that its thread has flushed the queue and ended before the rest is destroyed.
  decltype(spdlog::thread_pool()) writer;
};

LogFile::LogFile(std::filesystem::path path, std::string shown, std::shared_ptr<Counter> dropped_lines)
    : impl_(new Impl{std::move(path), std::move(shown), std::move(dropped_lines)}) {}

LogFile::~LogFile() {
  if (impl_->output) impl_->output->give_up_at(Clock::now() + patience_when_closing);
}

void LogFile::open() {
  if (impl_->logger) return;
  impl_->output = std::make_unique<DescriptorOutput>(impl_->open_descriptor(), impl_->dropped_lines);
  impl_->stream.rdbuf(impl_->output.get());
  // Each log takes a thread pool of its own from spdlog's registry, so that a blocked log does not delay the others.
  spdlog::init_thread_pool(most_queued_writes, 1);
  impl_->writer = spdlog::thread_pool();
  spdlog::shutdown();
  impl_->logger =
      std::make_shared<spdlog::async_logger>("", std::make_shared<spdlog::sinks::ostream_sink_st>(impl_->stream),
                                             impl_->writer, spdlog::async_overflow_policy::overrun_oldest);
  impl_->logger->set_formatter(std::make_unique<spdlog::pattern_formatter>("%v", spdlog::pattern_time_type::utc, ""));
}

void LogFile::reopen() {
  if (impl_->output && !impl_->is_standard_stream()) impl_->output->replace(impl_->open_descriptor());
}

const std::filesystem::path& LogFile::path() const { return impl_->path; }

void LogFile::write(std::string_view lines, std::optional<Level> /*level*/) {
  if (!impl_->logger || !impl_->output->reserve(lines)) return;
  impl_->logger->log(spdlog::level::info, spdlog::string_view_t{lines.data(), lines.size()});
}

}  // namespace sluice
