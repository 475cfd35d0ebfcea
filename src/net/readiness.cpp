#include "sluice/readiness.hpp"

#include "net/loop_impl.hpp"

namespace sluice {
namespace {

struct Borrowed : asio::posix::basic_stream_descriptor<Executor> {
  using basic_stream_descriptor::basic_stream_descriptor;
  ~Borrowed() { release(); }
};

}  // namespace

Task<bool> wait_until_ready(Loop& loop, int descriptor, bool for_writing, Instant deadline) {
  Pending<bool> ready;
  const auto completion = std::make_shared<Completion<bool>>(ready);
  Timer timer{loop, [completion] { completion->complete(false); }};
  timer.set(deadline);
  Borrowed borrowed{loop.impl().context.get_executor(), descriptor};
  borrowed.async_wait(for_writing ? Borrowed::wait_write : Borrowed::wait_read,
                      [completion](const boost::system::error_code&) { completion->complete(true); });
  const bool in_time = co_await ready;
  co_return in_time;
}

}  // namespace sluice
