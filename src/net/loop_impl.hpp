#pragma once

#include <utility>
#include <vector>

#include <boost/asio/io_context.hpp>

#include "net/poller.hpp"
#include "sluice/base/task_group.hpp"
#include "sluice/net/loop.hpp"

namespace sluice {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;

struct Loop::Impl {
  void defer(Deferred& work);
  void run_deferred();

  std::vector<Deferred*> deferred;  // null where one has run or been destroyed
  // This hint drops the locks around sockets, but keeps posting from other threads.
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  Poller poller{context, [this] { return !deferred.empty(); }};
  TaskGroup detached;
};

}  // namespace sluice
