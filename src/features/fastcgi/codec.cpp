#include "features/fastcgi/codec.hpp"

#include <cstring>

#include <boost/endian/arithmetic.hpp>

#include "sluice/upstream/cgi.hpp"

namespace sluice::features::fastcgi {
namespace {

enum class RecordType : std::uint8_t {
  begin_request = 1,
  end_request = 3,
  params = 4,
  input = 5,
  output = 6,
  errors = 7
};

struct RecordHeader {
  std::uint8_t version = 1;
  RecordType type{};
  boost::endian::big_uint16_t request_id = 1;
  boost::endian::big_uint16_t length = 0;
  std::uint8_t padding = 0;
  std::uint8_t reserved = 0;
};

// This is the largest length that needs no padding.
constexpr std::size_t largest_record = 65'528;
constexpr std::size_t end_request_size = 8;
constexpr std::size_t most_diagnostics = 16 * 1024;

void append_record(std::string& out, RecordType type, std::string_view content) {
  const RecordHeader header{.type = type,
                            .length = static_cast<std::uint16_t>(content.size()),
                            .padding = static_cast<std::uint8_t>(-content.size() % 8)};
  out.append(reinterpret_cast<const char*>(&header), sizeof header).append(content).append(header.padding, '\0');
}

void append_records(std::string& out, RecordType type, std::string_view content) {
  for (std::size_t at = 0; at < content.size(); at += largest_record)
    append_record(out, type, content.substr(at, largest_record));
}

void append_length(std::string& out, std::size_t length) {
  if (length < 128) return out.push_back(static_cast<char>(length));
  const boost::endian::big_uint32_t marked = static_cast<std::uint32_t>(length) | 0x8000'0000U;
  out.append(reinterpret_cast<const char*>(marked.data()), sizeof marked);
}

Parsed invalid(std::string_view cause) { return {.error = errors::bad_request.saying(cause)}; }

class FastCgiCodec final : public upstream::Codec {
 public:
  void begin_request(const upstream::RequestFraming& /*framing*/, bool is_head) override {
    reply_ = {.is_head = is_head};
    head_text_.clear();
  }

  std::string_view encode_body(std::string& out, std::string_view piece, bool last) override {
    append_records(out, RecordType::input, piece);
    if (last) append_record(out, RecordType::input, "");
    return {};
  }

  Parsed decode_head(std::string_view input, std::size_t largest_head, Arena& arena, Response& head) override {
    std::string_view rest = input;
    while (skip_to_output(rest)) {
      const std::size_t before = head_text_.size();
      head_text_ += rest.substr(0, reply_.left_in_record);
      const Parsed parsed = head_parser_.parse_head(head_text_, reply_.is_head, largest_head, arena, head);
      if (parsed.error) return parsed;
      take_output(rest, (parsed.complete ? parsed.consumed : head_text_.size()) - before);
      if (!parsed.complete) continue;
      std::string{}.swap(head_text_);
      reply_.body_left = reply_.is_head || !status_allows_body(head.status) ? 0 : head.content_length;
      return {.consumed = input.size() - rest.size(), .complete = true};
    }
    if (reply_.fault.empty() && reply_.output_has_ended) reply_.fault = "the FastCGI output ended before its head did";
    return reply_.fault.empty() ? Parsed{.consumed = input.size() - rest.size()} : invalid(reply_.fault);
  }

  Parsed decode_body(std::span<char> input) override {
    std::string_view rest{input.data(), input.size()};
    char* end = input.data();
    while (skip_to_output(rest)) {
      const std::string_view data = take_output(rest, std::min(rest.size(), reply_.left_in_record));
      // Whatever an application sends beyond its own Content-Length is dropped, as in nginx.
      const std::size_t wanted = std::min<std::uint64_t>(data.size(), reply_.body_left.value_or(data.size()));
      if (reply_.body_left) *reply_.body_left -= wanted;
      end = static_cast<char*>(std::memmove(end, data.data(), wanted)) + wanted;
    }
    if (!reply_.fault.empty()) return invalid(reply_.fault);
    if (reply_.output_has_ended && reply_.body_left > 0U) return invalid("the body is shorter than its Content-Length");
    return {input.size() - rest.size(), reply_.has_ended || reply_.body_left == 0U, {input.data(), end}};
  }

  bool body_ends_at_close() const override { return reply_.output_has_ended; }
  bool keeps_alive() const override { return reply_.has_ended; }
  std::string take_diagnostics() override { return std::exchange(diagnostics_, {}); }

 private:
  struct ReplyState {
    bool is_head = false;
    RecordType type{};
    std::size_t left_in_record = 0;
    std::size_t left_in_padding = 0;
    std::optional<std::uint64_t> body_left;
    bool output_has_ended = false;
    bool has_ended = false;
    std::string_view fault;
  };

  std::string_view take_output(std::string_view& input, std::size_t size) {
    const std::string_view data = input.substr(0, size);
    input.remove_prefix(size);
    reply_.left_in_record -= size;
    return data;
  }

  // Consumes everything but the application's output. Returns whether the input now starts with some of that.
  bool skip_to_output(std::string_view& input) {
    while (!input.empty() && !reply_.has_ended && reply_.fault.empty()) {
      if (reply_.left_in_record > 0 && reply_.type == RecordType::output) return true;
      if (reply_.left_in_record > 0) {
        const std::string_view text = take_output(input, std::min(input.size(), reply_.left_in_record));
        diagnostics_ += text.substr(0, most_diagnostics - diagnostics_.size());
      } else if (reply_.left_in_padding > 0) {
        const std::size_t size = std::min(input.size(), reply_.left_in_padding);
        input.remove_prefix(size);
        reply_.left_in_padding -= size;
      } else if (!begin_record(input)) {
        break;
      }
    }
    return false;
  }

  bool begin_record(std::string_view& input) {
    RecordHeader header;
    if (input.size() < sizeof header) return false;
    std::memcpy(static_cast<void*>(&header), input.data(), sizeof header);
    const bool is_end = header.type == RecordType::end_request && header.length >= end_request_size;
    if (header.version != 1 || header.request_id != 1 ||
        (!is_end && header.type != RecordType::output && header.type != RecordType::errors)) {
      reply_.fault = "this is not a FastCGI reply";
      return false;
    }
    if (is_end) {
      const std::size_t size = sizeof header + header.length + header.padding;
      if (input.size() < size) return false;
      if (input[sizeof header + 4] != 0) reply_.fault = "the FastCGI application refused the request";
      input.remove_prefix(size);
      return reply_.has_ended = reply_.output_has_ended = true;
    }
    input.remove_prefix(sizeof header);
    reply_.type = header.type;
    reply_.left_in_record = header.length;
    reply_.left_in_padding = header.padding;
    if (header.type == RecordType::output && reply_.output_has_ended && header.length > 0)
      reply_.fault = "the FastCGI output went on after its end";
    reply_.output_has_ended |= header.type == RecordType::output && header.length == 0;
    return true;
  }

  ReplyState reply_;
  std::string head_text_;
  upstream::CgiReplyParser head_parser_;
  std::string diagnostics_;
};

}  // namespace

RequestStart::RequestStart(std::string& out, bool keeps_connection) : out_(out) {
  constexpr char responder = 1;
  const char begin[8] = {0, responder, static_cast<char>(keeps_connection ? 1 : 0)};
  append_record(out_, RecordType::begin_request, {begin, sizeof begin});
}

void RequestStart::add_param(std::string_view name, std::string_view value) {
  // PHP-FPM reads each record by itself, so a parameter must not straddle two unless it is too large for one.
  if (params_.size() + name.size() + value.size() + 8 > largest_record)
    append_records(out_, RecordType::params, std::exchange(params_, {}));
  append_length(params_, name.size());
  append_length(params_, value.size());
  params_.append(name).append(value);
}

void RequestStart::finish() {
  append_records(out_, RecordType::params, params_);
  append_record(out_, RecordType::params, "");
}

std::unique_ptr<upstream::Codec> make_codec() { return std::make_unique<FastCgiCodec>(); }

}  // namespace sluice::features::fastcgi
