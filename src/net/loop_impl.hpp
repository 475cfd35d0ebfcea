#pragma once

#include <mutex>
#include <utility>
#include <vector>

#include <boost/asio/io_context.hpp>

#include "net/poller.hpp"
#include "sluice/base/task_group.hpp"
#include "sluice/net/loop.hpp"

namespace sluice {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;

// Lets a thread that may outlive the loop post to it. Work that is posted after the loop has gone is dropped.
struct Mailbox {
  explicit Mailbox(Loop& owner) : loop(&owner) {}

  void post(std::function<void()> work) {
    const std::lock_guard lock{mutex};
    if (loop) loop->post(std::move(work));
  }

  std::mutex mutex;
  Loop* loop;
};

struct Loop::Impl {
  void defer(Deferred& work);
  void run_deferred();

  std::vector<Deferred*> deferred;  // An item is null once it has run or been destroyed.
  // This hint drops the locks around sockets, but keeps posting from other threads.
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  Poller poller{context, [this] { return !deferred.empty(); }, [this] { run_deferred(); }};
  TaskGroup detached;
  std::shared_ptr<Mailbox> mailbox;
};

}  // namespace sluice
