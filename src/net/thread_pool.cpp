#include "sluice/net/thread_pool.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "net/loop_impl.hpp"

namespace sluice {
namespace {

constexpr std::size_t thread_count = 16;

}  // namespace

void post_to_thread_pool(std::function<void()> job) {
  // The pool is never destroyed, because a thread that is stuck on a disk must not hold up the process's exit.
  static auto* const pool = new asio::thread_pool{thread_count};
  asio::post(*pool, std::move(job));
}

Task<> run_in_thread_pool(Loop& loop, std::function<void()> job) {
  Pending<bool> done;
  const auto owned_job = std::make_shared<std::function<void()>>(std::move(job));
  post_to_thread_pool([weak_job = std::weak_ptr{owned_job}, completion = std::make_shared<Completion<bool>>(done),
                       mailbox = loop.impl().mailbox]() mutable {
    std::exception_ptr exception;
    try {
      if (const auto wanted = weak_job.lock()) (*wanted)();
    } catch (...) {
      exception = std::current_exception();
    }
    mailbox->post(
        [waiter = std::move(completion), exception] { exception ? waiter->fail(exception) : waiter->complete(true); });
  });
  co_await done;
}

}  // namespace sluice
