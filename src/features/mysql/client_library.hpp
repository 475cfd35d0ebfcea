// What the pool and the scripts' sessions share of libmariadb.
#pragma once

#include <mysql.h>
#include <sys/eventfd.h>

#include <future>
#include <thread>

#include "sluice/base/descriptor.hpp"
#include "sluice/net/readiness.hpp"
#include "sluice/pipeline/sql_client.hpp"

namespace sluice::features::mysql {

struct CloseHandle {
  void operator()(MYSQL* handle) const { mysql_close(handle); }
};
using Handle = std::unique_ptr<MYSQL, CloseHandle>;

struct Opened {
  Handle handle;  // The handle is null on failure.
  SqlError error;
};

// Blocks, and so must run on its own thread: the library's name lookup and TLS handshake are always blocking.
Opened open_handle(const SqlLogin& login, unsigned long flags, std::size_t largest_packet);
// Prepares the socket for the library's calls that do not block, and returns it.
int make_non_blocking(MYSQL* handle);
// An idle connection is readable only if the server is closing it.
bool is_idle_and_open(int socket);
bool is_connection_lost(unsigned error_code);
// The client library would mistake another connection's entry in this thread's OpenSSL error queue for its own failure.
void clear_tls_errors();

// Waits for what one of the library's calls has asked for, and gives the status to continue it with. Past the deadline,
// the socket is shut down, so that the library fails at once and unwinds the call.
Task<int> wait_for_library(Loop& loop, int socket, int awaited, Instant deadline, bool& timed_out);

// A name lookup cannot be interrupted, so the thread is detached. The job must own everything that it uses, and must
// not throw.
template <class Job>
Task<std::invoke_result_t<Job>> run_on_own_thread(Loop& loop, Job job) {
  const auto signal = std::make_shared<Descriptor>(eventfd(0, EFD_CLOEXEC));
  if (!*signal) throw_errno("eventfd");
  std::packaged_task packaged{std::move(job)};
  auto result = packaged.get_future();
  std::thread{[work = std::move(packaged), signal]() mutable {
    work();
    eventfd_write(signal->get(), 1);
  }}.detach();
  const Instant never = Clock::now() + forever;
  co_await wait_until_ready(loop, signal->get(), false, never);
  co_return result.get();
}

}  // namespace sluice::features::mysql
