#pragma once

#include <memory>
#include <string>

#include "features/access_log/line_format.hpp"
#include "sluice/base/log.hpp"
#include "sluice/base/text.hpp"
#include "sluice/net/loop.hpp"

namespace sluice::features::access_log {

// One worker's lines for one log. Batching avoids waking the writer thread for each request.
class Batch {
 public:
  struct Rules {
    Duration longest_delay{20};
    int gzip_level = 0;  // With a level above 0, each batch is a member of a gzip file.
  };

  Batch(Loop& loop, std::shared_ptr<LogOutput> output, Rules rules);
  ~Batch() { flush(); }

  void add(const LineFormat& format, Exchange& exchange);

 private:
  bool is_quiet();
  void flush();

  std::shared_ptr<LogOutput> output_;
  Rules rules_;
  std::string lines_;
  Instant period_start_;
  int prompt_lines_ = 0;
  Timer timer_;
};

// One worker's lines for logs whose paths have variables. The thread pool opens a file for each batch.
class VariableFiles {
 public:
  VariableFiles(Loop& loop, std::shared_ptr<Counter> dropped_lines)
      : loop_(loop), dropped_lines_(std::move(dropped_lines)) {}
  ~VariableFiles();

  // As in nginx, the line is dropped unless the request's root exists, so that a made-up Host cannot create a file.
  void add(std::string_view path, std::string_view root, const LineFormat& format, Exchange& exchange);

 private:
  struct Queue;
  Task<> write_all();

  Loop& loop_;
  std::shared_ptr<Counter> dropped_lines_;
  std::shared_ptr<Queue> queue_;
  Task<> writer_;
};

}  // namespace sluice::features::access_log
