#include "sluice/net/readiness.hpp"

#include "net/loop_impl.hpp"
#include "sluice/net/deadline.hpp"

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
  Borrowed borrowed{loop.impl().context.get_executor(), descriptor};
  borrowed.async_wait(for_writing ? Borrowed::wait_write : Borrowed::wait_read,
                      [completion](const boost::system::error_code&) { completion->complete(true); });
  const std::optional<bool> in_time = co_await with_deadline(loop, ready, deadline);
  co_return in_time.has_value();
}

}  // namespace sluice
