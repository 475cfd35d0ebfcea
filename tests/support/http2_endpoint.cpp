#include "support/http2_endpoint.hpp"

#include <nghttp2/nghttp2.h>

#include <algorithm>

#include <fmt/format.h>

#include "support/text.hpp"

namespace sluice::test {
namespace {

constexpr std::size_t largest_frame = 16'384;

std::uint32_t read_number(std::string_view bytes) {
  std::uint32_t number = 0;
  for (const char byte : bytes) number = number << 8U | static_cast<unsigned char>(byte);
  return number;
}

std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
}

Frame read_one(Connection& connection) {
  const std::string head = connection.read_exactly(9);
  return {static_cast<std::uint8_t>(head[3]), static_cast<std::uint8_t>(head[4]), read_number(head.substr(5)),
          connection.read_exactly(read_number(head.substr(0, 3)))};
}

}  // namespace

std::uint32_t Frame::number(std::size_t offset) const { return read_number(payload.substr(offset, 4)); }

std::string big_endian(std::uint32_t number) {
  return {static_cast<char>(number >> 24U), static_cast<char>(number >> 16U), static_cast<char>(number >> 8U),
          static_cast<char>(number)};
}

std::string setting(std::uint16_t id, std::uint32_t value) { return big_endian(id).substr(2) + big_endian(value); }

std::string serialize(const Frame& frame) {
  return big_endian(frame.payload.size()).substr(1) + static_cast<char>(frame.type) + static_cast<char>(frame.flags) +
         big_endian(frame.stream) + frame.payload;
}

Http2Endpoint::Http2Endpoint() {
  nghttp2_hd_deflater* deflater = nullptr;
  nghttp2_hd_inflater* inflater = nullptr;
  nghttp2_hd_deflate_new(&deflater, 4096);
  nghttp2_hd_inflate_new(&inflater);
  deflater_ = {deflater, nghttp2_hd_deflate_del};
  inflater_ = {inflater, nghttp2_hd_inflate_del};
}

std::string Http2Endpoint::encode(const Headers& fields) {
  std::vector<nghttp2_nv> list;
  list.reserve(fields.size());
  for (const auto& [name, value] : fields) list.push_back({bytes_of(name), bytes_of(value), name.size(), value.size()});
  std::string block(nghttp2_hd_deflate_bound(deflater_.get(), list.data(), list.size()), '\0');
  block.resize(nghttp2_hd_deflate_hd(deflater_.get(), bytes_of(block), block.size(), list.data(), list.size()));
  return block;
}

Headers Http2Endpoint::decode(std::string_view block) {
  Headers fields;
  for (int flags = 0; (flags & NGHTTP2_HD_INFLATE_FINAL) == 0;) {
    nghttp2_nv field{};
    const ssize_t used = nghttp2_hd_inflate_hd2(inflater_.get(), &field, &flags, bytes_of(block), block.size(), 1);
    if (used < 0) throw ProtocolError{"a field block cannot be decoded"};
    block.remove_prefix(used);
    if ((flags & NGHTTP2_HD_INFLATE_EMIT) != 0)
      fields.emplace_back(std::string(field.name, field.name + field.namelen),
                          std::string(field.value, field.value + field.valuelen));
  }
  nghttp2_hd_inflate_end_headers(inflater_.get());
  return fields;
}

Frame Http2Endpoint::read_frame(Connection& connection) {
  Frame frame = read_one(connection);
  if (frame.type == Frame::headers) {
    while ((frame.flags & Frame::end_headers) == 0) {
      const Frame next = read_one(connection);
      frame.flags |= next.flags;
      frame.payload += next.payload;
    }
    frame.fields = decode(frame.payload);
  }
  if ((frame.type == Frame::settings || frame.type == Frame::ping) && (frame.flags & Frame::ack) == 0)
    connection.try_send(serialize(Frame{frame.type, Frame::ack, 0, frame.type == Frame::ping ? frame.payload : ""}));
  record(frame);
  return frame;
}

void Http2Endpoint::record(const Frame& frame) {
  if (frame.type == Frame::settings) {
    for (std::size_t at = 0; at < frame.payload.size(); at += 6) {
      if (frame.payload[at + 1] == NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE) initial_window_ = frame.number(at + 2);
    }
  }
  is_going_away_ |= frame.type == Frame::goaway;
  if (frame.stream == 0) {
    if (frame.type == Frame::window_update) connection_window_ += frame.number();
    return;
  }
  Stream& stream = streams_[frame.stream];
  if (frame.type == Frame::window_update) stream.window_used -= frame.number();
  if (frame.type == Frame::reset) stream.reset_code = frame.number();
  if (frame.type != Frame::headers && frame.type != Frame::data) return;
  stream.has_ended = (frame.flags & Frame::end_stream) != 0;
  Response& response = stream.response;
  if (frame.type == Frame::data) {
    response.body += frame.payload;
  } else if (response.status >= 200) {
    response.trailers = frame.fields;
  } else {
    response.status = std::stoi(header_value(frame.fields, ":status"));
    response.headers.assign(frame.fields.begin() + 1, frame.fields.end());
  }
}

void Http2Endpoint::open(Connection& connection) {
  connection.send(
      std::string{preface} +
      serialize(Frame{Frame::settings, 0, 0, setting(NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, largest_window)}) +
      serialize(Frame{Frame::window_update, 0, 0, big_endian(largest_window - 65'535)}));
}

void Http2Endpoint::send_head(Connection& connection, std::uint32_t stream, const Request& request) {
  const std::string host = request.header("Host");
  Headers fields{{":method", request.method},
                 {":scheme", connection.is_tls() ? "https" : "http"},
                 {":authority", host == absent ? "localhost" : host},
                 {":path", request.target}};
  for (const auto& [name, value] : request.headers) {
    if (lowercase(name) != "host") fields.emplace_back(lowercase(name), value);
  }
  if (!request.body.empty() && request.header("Content-Length") == absent)
    fields.emplace_back("content-length", std::to_string(request.body.size()));
  const std::string block = encode(fields);
  std::string frames;
  for (std::size_t at = 0; at < block.size(); at += largest_frame) {
    Frame frame{at == 0 ? Frame::headers : Frame::continuation, 0, stream, block.substr(at, largest_frame)};
    if (at == 0 && request.body.empty()) frame.flags |= Frame::end_stream;
    if (at + largest_frame >= block.size()) frame.flags |= Frame::end_headers;
    frames += serialize(frame);
  }
  connection.send(frames);
}

std::uint32_t Http2Endpoint::start(Connection& connection, const Request& request) {
  const std::uint32_t id = std::exchange(next_stream_, next_stream_ + 2);
  send_head(connection, id, request);
  Stream& stream = streams_[id];
  for (std::string_view rest = request.body; !rest.empty() && !stream.reset_code;) {
    const std::int64_t size = std::min<std::int64_t>(
        {std::ssize(rest), largest_frame, connection_window_, initial_window_ - stream.window_used});
    if (size <= 0 || connection.readable()) {
      read_frame(connection);
      continue;
    }
    const bool is_last = size == std::ssize(rest);
    connection.send(serialize(Frame{Frame::data, static_cast<std::uint8_t>(is_last ? Frame::end_stream : 0), id,
                                    std::string{rest.substr(0, size)}}));
    rest.remove_prefix(size);
    connection_window_ -= size;
    stream.window_used += size;
  }
  return id;
}

Response Http2Endpoint::finish(Connection& connection, std::uint32_t stream) {
  const Stream& state = streams_[stream];
  while (!state.has_ended && !state.reset_code) read_frame(connection);
  if (!state.has_ended)
    throw ConnectionClosed{fmt::format("the stream was reset with code {}", state.reset_code.value_or(0))};
  Response response = std::move(streams_.extract(stream).mapped().response);
  if (is_going_away_) response.headers.emplace_back("Connection", "close");
  return response;
}

}  // namespace sluice::test
