#pragma once

#include <nghttp2/nghttp2.h>

#include <coroutine>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/intrusive/list_hook.hpp>

#include "sluice/base/arena.hpp"
#include "sluice/base/clock.hpp"
#include "sluice/http/message.hpp"

namespace sluice {

class Http2Session;

using AutoUnlinkHook = boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

// Header fields in the form that libnghttp2 takes. It holds views, which the library copies when they are submitted.
class Http2Fields {
 public:
  void clear() { fields_.clear(); }
  void add(std::string_view name, std::string_view value);
  // Leaves out a field that HTTP/2 forbids, and makes any other's value valid.
  void add_checked(std::string_view name, std::string_view value, Arena& arena);

  const nghttp2_nv* data() const { return fields_.data(); }
  std::size_t size() const { return fields_.size(); }

 private:
  std::vector<nghttp2_nv> fields_;
};

// One HTTP/2 stream's data in both directions, for either end. The peer may send only as fast as take_input() is
// called.
class Http2Channel : public AutoUnlinkHook {
 public:
  struct Waiter : AutoUnlinkHook {
    std::coroutine_handle<> handle;
    Instant deadline;
    bool has_timed_out = false;
  };

  // Suspends until the next event, and gives false if the deadline came first. Check the condition again afterwards.
  class Wait {
   public:
    explicit Wait(Waiter& waiter) : waiter_(waiter) {}
    Wait(const Wait&) = delete;
    ~Wait() {
      waiter_.handle = nullptr;
      waiter_.unlink();
    }

    bool await_ready() const { return false; }
    void await_suspend(std::coroutine_handle<> handle) const { waiter_.handle = handle; }
    bool await_resume() const { return !std::exchange(waiter_.has_timed_out, false); }

   private:
    Waiter& waiter_;
  };

  Http2Channel() = default;
  Http2Channel(const Http2Channel&) = delete;
  virtual ~Http2Channel() = default;

  // Whether the stream is over: both sides have ended it, either has reset it, or the connection has gone.
  bool is_closed() const { return is_closed_; }

 protected:
  void attach(Http2Session& session, std::int32_t id);
  // Resets the stream if it is still open, and readies the channel for another.
  void detach();
  Http2Session& session() const { return *session_; }
  std::int32_t id() const { return id_; }
  // This is NGHTTP2_CONNECT_ERROR if the connection ended.
  std::uint32_t close_code() const { return close_code_; }
  void reset_stream(std::uint32_t error_code);

  std::size_t input_size() const { return input_.size(); }
  bool input_has_ended() const { return input_has_ended_; }
  // Returns all the data that has arrived, which is valid until the next call. The peer may then send as much again.
  std::string_view take_input();
  Wait wait_for_input(Instant deadline);
  void wake_reader() { wake(reader_); }

  // Give this to the library with the head of a message that has a body.
  static const nghttp2_data_provider* data_provider();
  // Queues data. A large piece is not copied, and must then stay valid while is_output_waiting(). The stream is reset
  // if the peer takes none of it for `timeout`.
  void queue_output(std::string_view data, bool last, Duration timeout);
  // Call this before queuing the last piece.
  void set_trailers(const Headers& trailers);
  bool is_output_waiting() const { return !borrowed_output_.empty(); }
  Wait wait_for_output() { return Wait{writer_}; }
  void copy_borrowed_output();
  bool output_has_ended() const { return output_has_ended_; }
  bool output_has_timed_out() const { return output_has_timed_out_; }
  std::uint64_t bytes_sent() const { return bytes_sent_; }

  // These are called from inside the library, so they must not resume or destroy a task.
  virtual void on_field(std::string_view name, std::string_view value) = 0;
  virtual void on_fields_end() = 0;
  virtual void on_closed() {}

  std::size_t largest_data_frame = 16 * 1024;

 private:
  friend class Http2Session;

  std::size_t output_size() const { return owned_output_.size() - owned_sent_ + borrowed_output_.size(); }
  ssize_t offer_output(std::size_t room, std::uint32_t& flags);
  void move_output_to(std::string& out, std::size_t size, Instant now);
  void on_data(std::string_view data);
  void mark_closed(std::uint32_t code);
  void wake(Waiter& waiter);
  void check_deadlines(Instant now);

  Http2Session* session_ = nullptr;
  std::int32_t id_ = 0;
  bool is_closed_ = false;
  std::uint32_t close_code_ = 0;
  std::uint64_t bytes_sent_ = 0;

  std::string input_;
  std::string taken_input_;
  bool input_has_ended_ = false;
  Waiter reader_;

  // The output is the unsent part of the owned bytes, followed by the borrowed bytes.
  std::string owned_output_;
  std::size_t owned_sent_ = 0;
  std::string_view borrowed_output_;
  std::vector<std::pair<std::string, std::string>> trailers_;
  bool last_is_queued_ = false;
  bool is_deferred_ = false;
  bool output_has_ended_ = false;
  bool output_has_timed_out_ = false;
  Duration output_timeout_{};
  Instant output_deadline_;
  Waiter writer_;
};

}  // namespace sluice
