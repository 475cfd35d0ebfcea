#include "sluice/net/http2_session.hpp"

#include <algorithm>
#include <cstring>

#include <boost/endian/conversion.hpp>

namespace sluice {
namespace {

constexpr std::size_t read_room = 64 * 1024;
constexpr std::size_t largest_write = 256 * 1024;
constexpr std::size_t largest_sent_head = 16 * 1024 * 1024;
constexpr std::size_t frame_size = 16 * 1024;
constexpr std::size_t spare_continuations = 32;
constexpr Duration longest_read_after_failure{100};
constexpr std::string_view empty_settings{"\0\0\0\4\0\0\0\0\0", Http2FrameHeader::size};
constexpr std::string_view settings_ack{"\0\0\0\4\1\0\0\0\0", Http2FrameHeader::size};

// All of a thread's sessions share these buffers, so an idle connection holds none.
thread_local Buffer shared_input;
thread_local std::string shared_output;

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace

struct Http2Session::Callbacks {
  static Http2Session& self(void* session) { return *static_cast<Http2Session*>(session); }
  static Http2Channel* channel(nghttp2_session* session, std::int32_t id) {
    return static_cast<Http2Channel*>(nghttp2_session_get_stream_user_data(session, id));
  }

  static int on_begin_headers(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* own) {
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) self(own).on_new_stream(frame->hd.stream_id);
    return 0;
  }

  static int on_header(nghttp2_session* session, const nghttp2_frame* frame, const std::uint8_t* name,
                       std::size_t name_size, const std::uint8_t* value, std::size_t value_size, std::uint8_t /*flags*/,
                       void* /*own*/) {
    if (Http2Channel* target = channel(session, frame->hd.stream_id))
      target->on_field(text_of(name, name_size), text_of(value, value_size));
    return 0;
  }

  static int on_data(nghttp2_session* session, std::uint8_t /*flags*/, std::int32_t id, const std::uint8_t* data,
                     std::size_t size, void* /*own*/) {
    // Only the streams' own windows limit input, so one stalled stream cannot hold up the others.
    nghttp2_session_consume_connection(session, size);
    if (Http2Channel* target = channel(session, id)) target->on_data(text_of(data, size));
    return 0;
  }

  static int on_frame_received(nghttp2_session* session, const nghttp2_frame* frame, void* own) {
    const bool is_message = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
    if (Http2Channel* target = is_message ? channel(session, frame->hd.stream_id) : nullptr) {
      target->input_has_ended_ = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
      target->wake(target->reader_);
      if (frame->hd.type == NGHTTP2_HEADERS) target->on_fields_end();
    }
    self(own).on_frame_received(*frame);
    return 0;
  }

  static int on_invalid_frame(nghttp2_session* /*session*/, const nghttp2_frame* frame, int error, void* own) {
    self(own).on_invalid_frame(*frame, error);
    return 0;
  }

  static int on_frame_sent(nghttp2_session* session, const nghttp2_frame* frame, void* own) {
    const bool is_message = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
    if (Http2Channel* target = is_message ? channel(session, frame->hd.stream_id) : nullptr) {
      target->bytes_sent_ += Http2FrameHeader::size + frame->hd.length;
      target->output_has_ended_ = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
      if (target->output_has_ended_ && !target->input_has_ended_) target->wake(target->reader_);
    }
    self(own).on_frame_sent(*frame);
    return 0;
  }

  // The library closes a request's stream by itself in this case, but would leave a reply's open for ever.
  static int on_frame_not_sent(nghttp2_session* session, const nghttp2_frame* frame, int /*error*/, void* /*own*/) {
    const bool is_reply = frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat != NGHTTP2_HCAT_REQUEST;
    if (Http2Channel* target = is_reply ? channel(session, frame->hd.stream_id) : nullptr)
      target->reset_stream(NGHTTP2_INTERNAL_ERROR);
    return 0;
  }

  static int on_stream_close(nghttp2_session* session, std::int32_t id, std::uint32_t code, void* /*own*/) {
    if (Http2Channel* target = channel(session, id)) target->mark_closed(code);
    return 0;
  }

  // A frame's data is copied straight from its channel, and not through the library's own buffer.
  static int send_data(nghttp2_session* session, nghttp2_frame* frame, const std::uint8_t* header, std::size_t size,
                       nghttp2_data_source* /*source*/, void* own) {
    Http2Channel* source = channel(session, frame->hd.stream_id);
    if (!source) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    shared_output += text_of(header, Http2FrameHeader::size);
    source->move_output_to(shared_output, size, self(own).last_data_sent_ = self(own).send_started_);
    return shared_output.size() >= largest_write ? NGHTTP2_ERR_PAUSE : 0;
  }

  static void* allocate(std::size_t size, void* own) {
    void* block = self(own).session_ ? nullptr : self(own).memory_.allocate(size);
    return block ? block : std::malloc(size);
  }

  static void* allocate_zeroed(std::size_t count, std::size_t size, void* own) {
    void* block = self(own).session_ ? nullptr : self(own).memory_.allocate(count * size);
    return block ? block : std::calloc(count, size);
  }

  static void* reallocate(void* block, std::size_t size, void* own) {
    if (!block) return allocate(size, own);
    if (!self(own).memory_.owns(block)) return std::realloc(block, size);
    void* moved = std::malloc(size);
    if (moved) std::memcpy(moved, block, std::min(size, self(own).memory_.bytes_from(block)));
    return moved;
  }

  static void release(void* block, void* own) {
    if (!self(own).memory_.owns(block)) std::free(block);
  }

  static const nghttp2_session_callbacks* table() {
    static const nghttp2_session_callbacks* const shared = [] {
      nghttp2_session_callbacks* made = nullptr;
      if (nghttp2_session_callbacks_new(&made) != 0) throw std::bad_alloc{};
      nghttp2_session_callbacks_set_on_begin_headers_callback(made, on_begin_headers);
      nghttp2_session_callbacks_set_on_header_callback(made, on_header);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(made, on_data);
      nghttp2_session_callbacks_set_on_frame_recv_callback(made, on_frame_received);
      nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(made, on_invalid_frame);
      nghttp2_session_callbacks_set_on_frame_send_callback(made, on_frame_sent);
      nghttp2_session_callbacks_set_on_frame_not_send_callback(made, on_frame_not_sent);
      nghttp2_session_callbacks_set_on_stream_close_callback(made, on_stream_close);
      nghttp2_session_callbacks_set_send_data_callback(made, send_data);
      return made;
    }();
    return shared;
  }
};

Http2Session::Http2Session(Loop& loop, Stream& socket, Role role, std::size_t largest_head)
    : socket_(socket),
      left_in_frame_(role == Role::server ? NGHTTP2_CLIENT_MAGIC_LEN : 0),
      awaits_client_settings_(role == Role::server),
      timer_(loop, [this] { check_deadlines(); }),
      flush_(loop, [this] { flush(); }) {
  nghttp2_option* made = nullptr;
  if (nghttp2_option_new(&made) != 0) throw std::bad_alloc{};
  const std::unique_ptr<nghttp2_option, void (*)(nghttp2_option*)> options{made, nghttp2_option_del};
  nghttp2_option_set_no_auto_window_update(made, 1);
  nghttp2_option_set_no_closed_streams(made, 1);
  nghttp2_option_set_max_send_header_block_length(made, largest_sent_head);
  nghttp2_option_set_max_continuations(made, spare_continuations + largest_head / frame_size);
  // These are the library's defaults. Naming them makes the build fail with a version that lacks the limit.
  nghttp2_option_set_stream_reset_rate_limit(made, 1000, 33);
  nghttp2_session* session = nullptr;
  const auto make_session = role == Role::server ? nghttp2_session_server_new3 : nghttp2_session_client_new3;
  nghttp2_mem allocator{this, Callbacks::allocate, Callbacks::release, Callbacks::allocate_zeroed,
                        Callbacks::reallocate};
  if (make_session(&session, Callbacks::table(), this, made, &allocator) != 0) throw std::bad_alloc{};
  session_.reset(session);
}

Http2Session::~Http2Session() { memory_.unpack(); }

Task<> Http2Session::run(std::string_view received) {
  nghttp2_session_set_local_window_size(native(), NGHTTP2_FLAG_NONE, 0, NGHTTP2_MAX_WINDOW_SIZE);
  receive(received);
  while (!has_ended_) {
    Io result = co_await socket_.readable(has_socket_failed_ ? longest_read_after_failure : forever);
    if (has_ended_) break;
    shared_input.reset(read_room);
    if (result == Io::ok) result = socket_.try_read(shared_input, read_room);
    if (result == Io::ok) {
      receive(shared_input.text());
    } else if (result != Io::would_block) {
      has_socket_failed_ = true;
      end();
    }
  }
}

void Http2Session::receive(std::string_view input) {
  while (!input.empty() && !has_ended_) {
    const bool is_in_first_header = awaits_client_settings_ && left_in_frame_ == 0;
    const std::size_t size =
        scan_frame(is_in_first_header ? input.substr(0, Http2FrameHeader::size - frame_header_size_) : input);
    if (!is_in_first_header) {
      pass_to_library(input.substr(0, size));
    } else if (frame_header_size_ == 0) {
      pass_first_frame_header();
    }
    input.remove_prefix(size);
  }
  resume_waiters();
  schedule_flush();
}

void Http2Session::pass_to_library(std::string_view input) {
  if (nghttp2_session_mem_recv(native(), reinterpret_cast<const std::uint8_t*>(input.data()), input.size()) < 0) end();
}

// nginx serves a client that acknowledges the server's settings and sends none of its own, so such clients exist. The
// library would refuse one, so it is given empty settings, whose acknowledgement is not sent.
void Http2Session::pass_first_frame_header() {
  awaits_client_settings_ = false;
  const std::string_view header = text_of(frame_header_.data(), frame_header_.size());
  drops_settings_ack_ = header == settings_ack;
  if (drops_settings_ack_) pass_to_library(empty_settings);
  pass_to_library(header);
}

// Returns how much of the input belongs to the current frame, and reports the frame's header once that is whole.
std::size_t Http2Session::scan_frame(std::string_view input) {
  std::size_t taken = 0;
  if (left_in_frame_ == 0) {
    char* const space = reinterpret_cast<char*>(frame_header_.data()) + frame_header_size_;
    taken = input.copy(space, frame_header_.size() - frame_header_size_);
    if ((frame_header_size_ += taken) < frame_header_.size()) return taken;
    frame_header_size_ = 0;
    const Http2FrameHeader header{boost::endian::load_big_u24(frame_header_.data()), frame_header_[3], frame_header_[4],
                                  boost::endian::load_big_s32(&frame_header_[5]) & NGHTTP2_MAX_WINDOW_SIZE};
    left_in_frame_ = header.length;
    on_frame_header(header);
  }
  const std::size_t payload = std::min(left_in_frame_, input.size() - taken);
  left_in_frame_ -= payload;
  return taken + payload;
}

void Http2Session::send_now() {
  if (has_ended_ || has_socket_failed_ || writer_.running()) return;
  shared_output.clear();
  send_started_ = Clock::now();
  while (shared_output.size() < largest_write) {
    const std::uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(native(), &bytes);
    if (size < 0) return end();
    if (size == 0) break;
    if (drops_settings_ack_ && text_of(bytes, size) == settings_ack) {
      drops_settings_ack_ = false;
      continue;
    }
    shared_output += text_of(bytes, size);
  }
  if (shared_output.size() >= largest_write) schedule_flush();
  std::string_view unsent = shared_output;
  std::string_view nothing;
  const Io result = socket_.try_write(unsent, nothing);
  if (result == Io::would_block) {
    writer_ = write_rest(std::string{unsent});
  } else if (result != Io::ok) {
    // What the peer sent before it closed is still read, because it may hold replies or a GOAWAY.
    has_socket_failed_ = true;
    socket_.restart_read_timeout(longest_read_after_failure);
  }
}

Task<> Http2Session::write_rest(std::string unsent) {
  const Io result = co_await socket_.write(unsent, {}, write_timeout);
  std::string{}.swap(unsent);
  has_socket_failed_ |= result != Io::ok;
  if (has_socket_failed_) end();
  schedule_flush();
}

void Http2Session::flush() {
  send_now();
  if (!has_ended_ && !writer_.running() && !nghttp2_session_want_read(native()) &&
      !nghttp2_session_want_write(native()))
    end();
  resume_waiters();
}

void Http2Session::resume_waiters() {
  while (!woken_.empty()) {
    Http2Channel::Waiter& waiter = woken_.front();
    woken_.pop_front();
    std::exchange(waiter.handle, nullptr).resume();
  }
  after_events();
}

void Http2Session::terminate(std::uint32_t error_code) {
  if (!has_ended_) nghttp2_session_terminate_session(native(), error_code);
  schedule_flush();
}

void Http2Session::end() {
  if (std::exchange(has_ended_, true)) return;
  for (Http2Channel& channel : channels_) channel.mark_closed(NGHTTP2_CONNECT_ERROR);
  socket_.restart_read_timeout(Duration{0});
  schedule_flush();
}

void Http2Session::wake_by(Instant deadline) {
  if (deadline < next_deadline_) timer_.set(next_deadline_ = deadline);
}

void Http2Session::check_deadlines() {
  next_deadline_ = Instant::max();
  const Instant now = Clock::now();
  for (Http2Channel& channel : channels_) channel.check_deadlines(now);
  on_timer();
  schedule_flush();
}

}  // namespace sluice
