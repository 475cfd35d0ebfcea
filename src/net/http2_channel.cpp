#include "sluice/net/http2_channel.hpp"

#include <algorithm>

#include "sluice/http/codec.hpp"
#include "sluice/net/http2_session.hpp"

namespace sluice {
namespace {

// A writer does not wait while its stream has no more than this queued.
constexpr std::size_t largest_copied_output = 16 * 1024;
constexpr std::size_t most_kept_bytes = 4 * 1024;

void clear_and_trim(std::string& buffer) {
  buffer.clear();
  if (buffer.capacity() > most_kept_bytes) std::string{}.swap(buffer);
}

std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
}

}  // namespace

void Http2Fields::add(std::string_view name, std::string_view value) {
  fields_.push_back({bytes_of(name), bytes_of(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
}

void Http2Fields::add_checked(std::string_view name, std::string_view value, Arena& arena) {
  constexpr std::string_view forbidden[] = {"Connection", "Keep-Alive", "Proxy-Connection", "Transfer-Encoding",
                                            "Upgrade"};
  for (const std::string_view known : forbidden) {
    if (equals_ignoring_case(name, known)) return;
  }
  if (!value.empty() && (value.front() <= ' ' || value.back() <= ' ')) value = trim(value);
  add(name, safe_field_value(value, arena));
}

void Http2Channel::attach(Http2Session& session, std::int32_t id) {
  session_ = &session;
  id_ = id;
  session.channels_.push_back(*this);
  nghttp2_session_set_stream_user_data(session.native(), id, this);
}

void Http2Channel::detach() {
  if (!session_) return;
  reset_stream(NGHTTP2_CANCEL);
  unlink();
  session_ = nullptr;
  for (std::string* buffer : {&input_, &taken_input_, &owned_output_}) clear_and_trim(*buffer);
  trailers_.clear();
  bytes_sent_ = 0;
  is_closed_ = input_has_ended_ = last_is_queued_ = is_deferred_ = output_has_ended_ = output_has_timed_out_ = false;
}

void Http2Channel::reset_stream(std::uint32_t error_code) {
  if (is_closed_) return;
  nghttp2_session_set_stream_user_data(session_->native(), id_, nullptr);
  nghttp2_submit_rst_stream(session_->native(), NGHTTP2_FLAG_NONE, id_, error_code);
  mark_closed(error_code);
  session_->schedule_flush();
}

void Http2Channel::mark_closed(std::uint32_t code) {
  if (std::exchange(is_closed_, true)) return;
  close_code_ = code;
  owned_output_.clear();
  owned_sent_ = 0;
  borrowed_output_ = {};
  wake(reader_);
  wake(writer_);
  on_closed();
}

void Http2Channel::wake(Waiter& waiter) {
  if (!waiter.handle || waiter.is_linked()) return;
  session_->woken_.push_back(waiter);
  session_->schedule_flush();
}

void Http2Channel::on_data(std::string_view data) {
  input_ += data;
  wake(reader_);
}

std::string_view Http2Channel::take_input() {
  taken_input_.clear();
  taken_input_.swap(input_);
  if (!taken_input_.empty() && !input_has_ended_ && !is_closed_) {
    nghttp2_session_consume_stream(session_->native(), id_, taken_input_.size());
    session_->schedule_flush();
  }
  return taken_input_;
}

Http2Channel::Wait Http2Channel::wait_for_input(Instant deadline) {
  reader_.has_timed_out = false;
  session_->wake_by(reader_.deadline = deadline);
  return Wait{reader_};
}

const nghttp2_data_provider* Http2Channel::data_provider() {
  static const nghttp2_data_provider provider{
      .read_callback = [](nghttp2_session* session, std::int32_t id, std::uint8_t* /*buffer*/, std::size_t room,
                          std::uint32_t* flags, nghttp2_data_source* /*source*/, void* /*own*/) -> ssize_t {
        auto* channel = static_cast<Http2Channel*>(nghttp2_session_get_stream_user_data(session, id));
        return channel ? channel->offer_output(room, *flags) : ssize_t{NGHTTP2_ERR_DEFERRED};
      }};
  return &provider;
}

void Http2Channel::queue_output(std::string_view data, bool last, Duration timeout) {
  if (is_closed_ || (data.empty() && !last)) return;
  if (output_size() == 0) {
    output_timeout_ = timeout;
    session_->wake_by(output_deadline_ = Clock::now() + timeout);
  }
  last_is_queued_ = last;
  if (std::exchange(is_deferred_, false)) nghttp2_session_resume_data(session_->native(), id_);
  session_->schedule_flush();
  if (output_size() + data.size() <= largest_copied_output) {
    owned_output_.erase(0, std::exchange(owned_sent_, 0)).append(data);
    return;
  }
  // A large piece fills a write by itself, so nothing is gained by waiting for the end of the turn.
  borrowed_output_ = data;
  session_->send_now();
}

void Http2Channel::set_trailers(const Headers& trailers) {
  for (const Field& field : trailers) trailers_.emplace_back(field.name, field.value);
}

void Http2Channel::copy_borrowed_output() {
  // The view is kept, so that the writer goes on waiting until these bytes have been sent.
  std::string copy{std::string_view{owned_output_}.substr(owned_sent_)};
  owned_output_ = std::move(copy.append(borrowed_output_));
  owned_sent_ = owned_output_.size();
  borrowed_output_ = owned_output_;
}

ssize_t Http2Channel::offer_output(std::size_t room, std::uint32_t& flags) {
  const std::size_t size = std::min({room, largest_data_frame, output_size()});
  const bool is_last = last_is_queued_ && size == output_size();
  if (size == 0 && !is_last) {
    is_deferred_ = true;
    return NGHTTP2_ERR_DEFERRED;
  }
  flags |= NGHTTP2_DATA_FLAG_NO_COPY | (is_last ? NGHTTP2_DATA_FLAG_EOF : 0);
  if (is_last && !trailers_.empty()) {
    Arena arena;
    Http2Fields fields;
    for (const auto& [name, value] : trailers_) fields.add_checked(name, value, arena);
    flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    if (nghttp2_submit_trailer(session_->native(), id_, fields.data(), fields.size()) != 0)
      return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  }
  return static_cast<ssize_t>(size);
}

void Http2Channel::move_output_to(std::string& out, std::size_t size, Instant now) {
  const std::size_t from_owned = std::min(size, owned_output_.size() - owned_sent_);
  out.append(owned_output_, std::exchange(owned_sent_, owned_sent_ + from_owned), from_owned);
  out += borrowed_output_.substr(0, size - from_owned);
  borrowed_output_.remove_prefix(size - from_owned);
  output_deadline_ = now + output_timeout_;
  if (borrowed_output_.empty()) wake(writer_);
}

void Http2Channel::check_deadlines(Instant now) {
  if (reader_.handle && reader_.deadline <= now && !reader_.is_linked()) {
    reader_.has_timed_out = true;
    wake(reader_);
  } else if (reader_.handle) {
    session_->wake_by(reader_.deadline);
  }
  if (is_closed_ || (output_size() == 0 && (!last_is_queued_ || output_has_ended_))) return;
  // A stream may only be waiting for its turn on a connection that is moving, or for a socket with its own timeout.
  nghttp2_session* native = session_->native();
  const bool is_blocked =
      nghttp2_session_get_stream_remote_window_size(native, id_) <= 0 ||
      (nghttp2_session_get_remote_window_size(native) <= 0 && now - session_->last_data_sent_ >= output_timeout_);
  if (output_deadline_ <= now && !is_blocked) output_deadline_ = now + std::max(output_timeout_, Duration{1});
  if (output_deadline_ > now) return session_->wake_by(output_deadline_);
  output_has_timed_out_ = true;
  reset_stream(NGHTTP2_CANCEL);
}

}  // namespace sluice
