#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include "http/head_repair.hpp"
#include "http/head_scanner.hpp"
#include "http/request_head.hpp"
#include "sluice/base/text.hpp"
#include "sluice/http/codec.hpp"

namespace sluice {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;

constexpr HeadLimits trailer_limits{.line = 4 * 1024, .total = 16 * 1024};
constexpr std::size_t most_leading_blank_bytes = 64;
constexpr Error bad_chunk = errors::bad_request.saying("the chunked body is malformed");

// The state of the message that is being parsed.
struct Message {
  std::optional<Error> note_framing(http::field name, std::string_view value) {
    if (name == http::field::content_length) {
      if (has_length || value.empty() || !std::ranges::all_of(value, is_digit)) {
        return errors::bad_request.saying("Content-Length is not one plain number");
      }
      has_length = true;
    } else if (name == http::field::transfer_encoding) {
      if (version < 11 && request) return errors::bad_request.saying("HTTP/1.0 has no Transfer-Encoding");
      if (!equals_ignoring_case(value, "chunked")) {
        return Error{501, "not_implemented", "the only transfer coding supported is chunked"};
      }
    }
    return std::nullopt;
  }

  Request* request = nullptr;
  Response* response = nullptr;
  Headers* headers = nullptr;  // This is null after the head, so trailers are dropped.
  std::optional<Error> error;
  int version = 11;
  bool has_length = false;
  bool keep_alive = false;
  bool ends_at_close = false;
  bool chunked = false;
  bool body_complete = true;
  bool after_first_chunk = false;
  std::uint64_t left_in_chunk = 0;
  char* decoded_end = nullptr;
};

template <bool is_request>
class BeastParser final : public http::basic_parser<is_request> {
 public:
  explicit BeastParser(Message& message) : message_(message) {
    this->header_limit(std::numeric_limits<std::uint32_t>::max());
    this->body_limit(boost::none);
  }

 private:
  using View = beast::string_view;
  using Code = beast::error_code;

  void on_request_impl(http::verb, View method, View target, int version, Code&) override {
    message_.request->method = method;
    message_.request->target = target;
    message_.request->version = message_.version = version;
  }
  void on_response_impl(int status, View reason, int version, Code&) override {
    message_.response->status = status;
    message_.response->reason = reason;
    message_.version = version;
  }
  void on_field_impl(http::field known, View name, View value, Code&) override {
    if (!message_.headers) return;
    message_.headers->add(name, value);
    if (!message_.error) message_.error = message_.note_framing(known, value);
  }
  // Newer Beasts have this as a pure virtual, and older ones not at all, so it cannot say `override`.
  void on_trailer_field_impl(http::field, View, View, Code&) {}  // NOLINT(modernize-use-override)
  std::size_t on_body_impl(View data, Code&) override {
    if (data.data() != message_.decoded_end) std::memmove(message_.decoded_end, data.data(), data.size());
    message_.decoded_end += data.size();
    return data.size();
  }
  void on_chunk_header_impl(std::uint64_t size, View, Code&) override {
    message_.left_in_chunk = size;
    message_.after_first_chunk = true;
  }
  std::size_t on_chunk_body_impl(std::uint64_t, View data, Code& code) override {
    message_.left_in_chunk -= data.size();
    return on_body_impl(data, code);
  }
  void on_header_impl(Code&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, Code&) override {}
  void on_finish_impl(Code&) override {}

  Message& message_;
};

std::optional<Error> check_request_line(std::string_view line) {
  const std::string_view protocol = line.substr(line.rfind(' ') + 1);
  if (protocol == "HTTP/1.1" || protocol == "HTTP/1.0") return std::nullopt;
  if (protocol.size() == 8 && protocol.starts_with("HTTP/") && is_digit(protocol[5]) && protocol[6] == '.') {
    return Error{505, "version_not_supported", "only HTTP/1.0 and HTTP/1.1 are supported"};
  }
  return errors::bad_request.saying("the request line is malformed");
}

}  // namespace

struct MessageParser::Impl {
  // Beast only ever sees a whole head, and so never holds a view of a buffer that may move.
  template <bool is_request>
  std::optional<Error> parse_head(BeastParser<is_request>& parser, std::string_view head, Arena& arena) {
    beast::error_code code;
    parser.put(boost::asio::const_buffer{head.data(), head.size()}, code);
    message.headers = nullptr;
    if (message.error) return message.error;
    if (code) return errors::bad_request.saying(arena.join({"the head is malformed: ", code.message()}));
    message.keep_alive = parser.keep_alive() && !(message.version < 11 && parser.chunked());
    message.ends_at_close = parser.need_eof();
    message.chunked = parser.chunked();
    message.body_complete = parser.is_done();
    return std::nullopt;
  }

  // How much of the input is one whole chunk-size line, or the last chunk with its trailers. Beast bounds neither,
  // and mishandles a last chunk that arrives in parts.
  HeadScanner::Result whole_chunk_header(std::string_view input) {
    const std::size_t start = message.after_first_chunk ? 2 : 0;
    const std::string_view line_end = input.substr(0, start);
    if (!std::string_view{"\r\n"}.starts_with(line_end)) return {.error = bad_chunk};
    input.remove_prefix(line_end.size());

    const std::size_t line_feed = input.substr(0, trailer_limits.line).find('\n');
    if (line_feed == std::string_view::npos) {
      if (input.size() < trailer_limits.line) return {};
      return {.error = errors::bad_request.saying("a chunk-size line is too long")};
    }
    if (line_feed < 2 || input[line_feed - 1] != '\r') return {.error = bad_chunk};
    std::uint64_t size = 0;
    if (std::from_chars(input.data(), input.data() + line_feed, size, 16).ec != std::errc{}) {
      return {.error = bad_chunk};
    }
    if (size > 0) return {.size = start + line_feed + 1};

    const HeadScanner::Result trailers = scanner.scan(input, trailer_limits);
    if (trailers.error || scanner.saw_bare_line_feed())
      return {.error = errors::bad_request.saying("the trailers are malformed or too large")};
    if (trailers.size == 0) return {};
    scanner = {};
    return {.size = start + trailers.size};
  }

  // Measures a reply's chunk header. As in nginx, its lines may end with a bare LF, and blanks may follow the size.
  // Beast is given `strict_header` instead of the original.
  HeadScanner::Result whole_reply_chunk_header(std::string_view input, std::string_view& trailers) {
    std::size_t start = 0;
    if (message.after_first_chunk) {
      if (input == "\r") return {};
      start = input.starts_with("\r\n") ? 2 : 1;
      if (input[start - 1] != '\n') return {.error = bad_chunk};
    }
    input.remove_prefix(start);
    const std::size_t line_feed = input.substr(0, trailer_limits.line).find('\n');
    if (line_feed == std::string_view::npos) {
      if (input.size() < trailer_limits.line) return {};
      return {.error = errors::bad_request.saying("a chunk-size line is too long")};
    }
    std::uint64_t size = 0;
    const auto [digits_end, error] = std::from_chars(input.data(), input.data() + line_feed, size, 16);
    if (error != std::errc{} || std::string_view{"\r\n; \t"}.find(*digits_end) == std::string_view::npos)
      return {.error = bad_chunk};
    strict_header.assign(message.after_first_chunk ? "\r\n" : "").append(input.data(), digits_end).append("\r\n");
    if (size > 0) return {.size = start + line_feed + 1};

    const HeadScanner::Result end = scanner.scan(input, trailer_limits);
    if (end.error) return {.error = errors::bad_request.saying("the trailers are malformed or too large")};
    if (end.size == 0) return {};
    scanner = {};
    strict_header += "\r\n";
    if (end.size > line_feed + 3) trailers = input.substr(line_feed + 1, end.size - line_feed - 1);
    return {.size = start + end.size};
  }

  template <bool is_request>
  Parsed parse_body(BeastParser<is_request>& parser, std::span<char> input) {
    Parsed parsed;
    message.decoded_end = input.data();
    while (!parser.is_done() && parsed.consumed < input.size()) {
      std::string_view offered{input.data() + parsed.consumed, input.size() - parsed.consumed};
      HeadScanner::Result header;
      if (message.chunked && message.left_in_chunk == 0) {
        header = is_request ? whole_chunk_header(offered) : whole_reply_chunk_header(offered, parsed.trailers);
        if (header.error) return {.error = header.error};
        if (header.size == 0) break;
        offered = is_request ? offered.substr(0, header.size) : strict_header;
      }
      beast::error_code code;
      const std::size_t taken = parser.put(boost::asio::const_buffer{offered.data(), offered.size()}, code);
      if (code) return {.error = bad_chunk};
      parsed.consumed += is_request || header.size == 0 ? taken : header.size;
    }
    parsed.data = {input.data(), message.decoded_end};
    parsed.complete = message.body_complete = parser.is_done();
    return parsed;
  }

  std::optional<Error> parse_response_head(std::string_view head, bool answers_head_request, Arena& arena,
                                           Response& response) {
    response.headers.clear();
    message = {.response = &response, .headers = &response.headers};
    auto& parser = response_parser.emplace(message);
    parser.skip(answers_head_request);
    return parse_head(parser, arena.keep(head), arena);
  }

  HeadScanner scanner;
  std::string strict_header;
  std::size_t leading_blank_bytes = 0;
  Message message;
  std::optional<BeastParser<true>> request_parser;
  std::optional<BeastParser<false>> response_parser;
};

MessageParser::MessageParser() : impl_(std::make_unique<Impl>()) {}
MessageParser::~MessageParser() = default;

void MessageParser::reset() {
  impl_->scanner = {};
  impl_->leading_blank_bytes = 0;
  impl_->message = {};
}

Parsed MessageParser::parse_request_head(std::string_view input, const HeadLimits& limits, Arena& arena,
                                         Request& request) {
  std::size_t blanks = 0;
  while (blanks < input.size() && (input[blanks] == '\r' || input[blanks] == '\n')) ++blanks;
  input.remove_prefix(blanks);
  impl_->leading_blank_bytes += blanks;
  // Such input is refused without waiting for a line end, which a client that speaks TLS would never send.
  if (impl_->leading_blank_bytes > most_leading_blank_bytes || (!input.empty() && !is_letter(input[0]))) {
    return {.error = errors::bad_request.saying("this is not an HTTP request")};
  }

  HeadScanner::Result scanned = impl_->scanner.scan(input, limits);
  const std::string_view line = impl_->scanner.first_line(input);
  if (std::optional<Error> error = line.empty() ? std::nullopt : check_request_line(line)) scanned.error = error;
  if (scanned.error) {
    request.line = arena.keep(line);
    return {.error = scanned.error};
  }
  if (scanned.size == 0) return {.consumed = blanks};

  std::string_view head = input.substr(0, scanned.size);
  head = impl_->scanner.saw_bare_line_feed() ? arena.keep(with_crlf(head)) : arena.keep(head);
  reset();
  request.line = head.substr(0, line.size());
  impl_->message.request = &request;
  impl_->message.headers = &request.headers;
  auto& parser = impl_->request_parser.emplace(impl_->message);
  if (std::optional<Error> error = impl_->parse_head(parser, head, arena)) return {.error = error};
  if (const auto length = parser.content_length()) request.content_length = *length;
  request.chunked = parser.chunked();
  request.keep_alive = parser.keep_alive();
  return {.consumed = blanks + scanned.size, .complete = true, .error = interpret_request_head(request, arena)};
}

Parsed MessageParser::parse_response_head(std::string_view input, bool answers_head_request, Arena& arena,
                                          Response& response, std::size_t largest_head) {
  if (!std::string_view{"HTTP/1."}.starts_with(input.substr(0, 7))) {
    return {.error = errors::bad_request.saying("this is not an HTTP reply")};
  }
  const HeadScanner::Result scanned = impl_->scanner.scan(input, {.line = largest_head, .total = largest_head});
  if (scanned.error) return {.error = scanned.error};
  if (scanned.size == 0) return {};

  const std::string_view head = input.substr(0, scanned.size);
  const bool needs_repair = impl_->scanner.saw_bare_line_feed();
  impl_->scanner = {};
  if (needs_repair || impl_->parse_response_head(head, answers_head_request, arena, response)) {
    const std::optional<Error> error =
        impl_->parse_response_head(repaired_reply_head(head), answers_head_request, arena, response);
    if (error) return {.error = error};
  }
  if (response.status < 100) return {.error = errors::bad_request.saying("the status is below 100")};
  if (const auto length = impl_->response_parser->content_length()) response.content_length = *length;
  return {.consumed = scanned.size, .complete = true};
}

Parsed MessageParser::parse_body(std::span<char> input) {
  if (body_complete()) return {.complete = true};
  return impl_->message.request ? impl_->parse_body(*impl_->request_parser, input)
                                : impl_->parse_body(*impl_->response_parser, input);
}

bool MessageParser::body_complete() const { return impl_->message.body_complete; }
bool MessageParser::body_ends_at_close() const { return impl_->message.ends_at_close; }
bool MessageParser::keep_alive() const { return impl_->message.keep_alive; }

std::string_view reason_phrase(int status) {
  const http::status known = http::int_to_status(status);
  return known == http::status::unknown ? "" : std::string_view{http::obsolete_reason(known)};
}

}  // namespace sluice
