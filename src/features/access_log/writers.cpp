#include "features/access_log/writers.hpp"

#include <fcntl.h>
#include <libdeflate.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "sluice/base/descriptor.hpp"
#include "sluice/net/thread_pool.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::access_log {
namespace {

constexpr std::size_t full_batch = 32 * 1024;
constexpr std::size_t most_pending_bytes = 8 * 1024 * 1024;

std::string gzipped(std::string_view text, int level) {
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor{
      libdeflate_alloc_compressor(level), libdeflate_free_compressor};
  if (!compressor) throw std::bad_alloc{};
  std::string member(libdeflate_gzip_compress_bound(compressor.get(), text.size()), '\0');
  member.resize(libdeflate_gzip_compress(compressor.get(), text.data(), text.size(), member.data(), member.size()));
  return member;
}

bool append_to(const std::string& path, const std::string& root, std::string_view lines) {
  if (::access(root.c_str(), F_OK) != 0) return false;
  const Descriptor file{::open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644)};
  return file && ::write(file.get(), lines.data(), lines.size()) == std::ssize(lines);
}

}  // namespace

Batch::Batch(Loop& loop, std::shared_ptr<LogOutput> output, Rules rules)
    : output_(std::move(output)), rules_(rules), timer_(loop, [this] { flush(); }) {}

void Batch::add(const LineFormat& format, Exchange& exchange) {
  const bool is_first = lines_.empty();
  format.append_line(lines_, exchange);
  if (lines_.size() >= full_batch || (is_first && rules_.gzip_level == 0 && is_quiet())) return flush();
  if (is_first) timer_.set(rules_.longest_delay);
}

// The first few lines of each period are not held back, so a log that has little traffic is always up to date.
bool Batch::is_quiet() {
  constexpr int most_prompt_lines = 8;
  if (const Instant now = Clock::now(); now - period_start_ > rules_.longest_delay) {
    period_start_ = now;
    prompt_lines_ = 0;
  }
  return ++prompt_lines_ <= most_prompt_lines;
}

void Batch::flush() {
  if (lines_.empty()) return;
  if (rules_.gzip_level > 0) lines_ = gzipped(lines_, rules_.gzip_level);
  output_->write(lines_, std::nullopt);
  lines_.clear();
}

struct VariableFiles::Queue {
  // One thread writes at a time, which keeps the lines in order.
  void write(Counter& dropped_lines) {
    const std::lock_guard writing{write_mutex};
    std::unique_lock lock{mutex};
    const auto taken = std::exchange(lines, {});
    bytes = 0;
    lock.unlock();
    for (const auto& [file, text] : taken) {
      if (append_to(file.first, file.second, text)) continue;
      const std::string cause = std::generic_category().message(errno);
      dropped_lines.add(std::ranges::count(text, '\n'));
      if (complaints.allows())
        log(Level::error, R"(cannot write the log "{}" for the root "{}": {})", file.first, file.second, cause);
    }
  }

  std::mutex write_mutex;
  LogThrottle complaints;
  std::mutex mutex;
  std::map<std::pair<std::string, std::string>, std::string> lines;  // The key is the path and the root.
  std::atomic<std::size_t> bytes{0};
};

VariableFiles::~VariableFiles() {
  if (queue_) queue_->write(*dropped_lines_);
}

void VariableFiles::add(std::string_view path, std::string_view root, const LineFormat& format, Exchange& exchange) {
  if (!queue_) queue_ = std::make_shared<Queue>();
  if (queue_->bytes > most_pending_bytes) return dropped_lines_->add();
  std::string line;
  format.append_line(line, exchange);
  {
    const std::lock_guard lock{queue_->mutex};
    queue_->bytes += path.size() + root.size() + line.size();
    queue_->lines[{std::string{path}, std::string{root}}] += line;
  }
  if (!writer_.running()) writer_ = write_all();
}

Task<> VariableFiles::write_all() {
  while (queue_->bytes > 0) {
    const Task<> writing =
        run_in_thread_pool(loop_, [pending = queue_, dropped = dropped_lines_] { pending->write(*dropped); });
    co_await writing;
    co_await sleep_for(loop_, Batch::Rules{}.longest_delay);
  }
}

}  // namespace sluice::features::access_log
