#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>

namespace sluice {

// Reports changes in the readiness of sockets. Asio waits for all of them as one descriptor, because Asio's own sockets
// cost an extra system call for most waits. docs/architecture.md has the figures.
class Poller {
 public:
  // A target is reference-counted, because a closed socket may still have an event in the batch being delivered.
  class Target : public boost::intrusive_ref_counter<Target, boost::thread_unsafe_counter> {
   public:
    virtual ~Target() = default;
    // The flags are epoll's.
    virtual void on_events(std::uint32_t events) = 0;
  };

  // While `is_gathering` returns true, the poller polls again before the turn ends, so new input joins the same batch.
  // It then calls `end_turn`.
  Poller(boost::asio::io_context& context, std::function<bool()> is_gathering, std::function<void()> end_turn);

  bool is_in_turn() const { return is_in_turn_; }

  // Reports what is ready now, and from then on only changes. Throws std::system_error.
  void watch(int descriptor, std::uint32_t events, Target& target, bool is_new);
  void forget(int descriptor);

 private:
  void wait();
  bool deliver();

  boost::asio::posix::basic_stream_descriptor<boost::asio::io_context::executor_type> epoll_;
  std::function<bool()> is_gathering_;
  std::function<void()> end_turn_;
  bool is_in_turn_ = false;
};

}  // namespace sluice
