#include "sluice/upstream/fetch.hpp"

#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/http/codec.hpp"
#include "sluice/http/date.hpp"

namespace sluice {
namespace {

class ReplyCollector {
 public:
  explicit ReplyCollector(std::size_t most_body_bytes) : most_body_bytes_(most_body_bytes) {}

  // Absent until the reply is whole, or has failed.
  std::optional<Fetched> take(Buffer& input, bool closed) {
    while (head_.status < 200) {
      head_ = {};
      const Parsed parsed = input.empty() ? Parsed{} : parser_.parse_response_head(input.text(), false, arena_, head_);
      if (parsed.error) return invalid(*parsed.error);
      input.consume(parsed.consumed);
      if (parsed.complete) continue;
      head_ = {};
      return std::nullopt;
    }
    if (most_body_bytes_ == 0) return Fetched{.status = head_.status, .retry_after = retry_after()};
    const Parsed parsed = parser_.parse_body(input.bytes());
    if (parsed.error) return invalid(*parsed.error);
    body_ += parsed.data;
    input.consume(parsed.consumed);
    if (body_.size() > most_body_bytes_) return Fetched{.failure = "the reply is too large"};
    if (parsed.complete || (closed && parser_.body_ends_at_close())) return Fetched{head_.status, std::move(body_)};
    return std::nullopt;
  }

 private:
  // In seconds, or as a date.
  Duration retry_after() const {
    const std::string_view text = head_.headers.find("Retry-After").value_or("");
    const std::optional<std::int32_t> seconds = parse_integer<std::int32_t>(text);
    return std::chrono::seconds{
        std::max<std::int64_t>(0, seconds ? *seconds : parse_http_date(text).value_or(0) - unix_time())};
  }

  static Fetched invalid(const Error& error) { return {.failure = "invalid reply: " + std::string{error.message}}; }

  std::size_t most_body_bytes_;
  MessageParser parser_;
  Arena arena_;
  Response head_;
  std::string body_;
};

}  // namespace

std::optional<HttpUrl> HttpUrl::parse(std::string_view text) {
  const bool secure = starts_with_ignoring_case(text, "https://");
  if (!secure && !starts_with_ignoring_case(text, "http://")) return std::nullopt;
  text = text.substr(0, text.find('#')).substr(secure ? 8 : 7);
  const std::string_view authority = text.substr(0, text.find_first_of("/?"));
  const std::optional<HostPort> server = HostPort::parse(authority, secure ? 443 : 80);
  if (!server || !server->path.empty()) return std::nullopt;
  text.remove_prefix(authority.size());
  return HttpUrl{secure, *server, std::string{authority}, (text.starts_with('/') ? "" : "/") + std::string{text}};
}

Task<Fetched> fetch(Dialer& dialer, const Fetch& request) {
  const Instant deadline = Clock::now() + request.timeout;
  const auto time_left = [deadline] { return std::chrono::ceil<Duration>(deadline - Clock::now()); };
  Dialed dialed = co_await dialer.dial(request.timeout);
  if (!dialed.stream) co_return Fetched{.failure = "cannot connect: " + dialed.failure};
  Stream& stream = dialed.stream;

  std::string head = request.body ? "POST " : "GET ";
  append_percent_encoded(head, request.target, unsafe_in::target);
  head += " HTTP/1.1\r\n";
  append_field(head, "Host", request.host);
  for (const Field& field : request.fields) append_field(head, field.name, field.value);
  if (request.body) append_field(head, "Content-Length", std::to_string(request.body->size()));
  head += "User-Agent: sluice\r\nAccept: */*\r\nConnection: close\r\n\r\n";
  Io result = Io::ok;
  if (request.tls) result = co_await stream.start_tls(*request.tls, request.tls_name, time_left());
  if (result == Io::ok) result = co_await stream.write(head, request.body.value_or(""), time_left());

  ReplyCollector collector{request.most_body_bytes};
  Buffer input;
  while (result == Io::ok) {
    result = co_await stream.read(input, 16 * 1024, time_left());
    if (std::optional<Fetched> fetched = collector.take(input, result == Io::closed)) co_return std::move(*fetched);
    if (Clock::now() > deadline) result = Io::timed_out;
  }
  co_return Fetched{.failure = "no whole reply: " + stream.describe(result)};
}

}  // namespace sluice
