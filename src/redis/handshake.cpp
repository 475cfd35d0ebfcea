#include "redis/handshake.hpp"

#include <algorithm>

#include "redis/resp.hpp"

namespace sluice::redis {
namespace {

// start_tls() and log_in() return an error message, which is empty on success.
Task<std::string> start_tls(Stream& stream, const HostPort& server, const Settings& settings) {
  if (!settings.tls) co_return "";
  const std::string& name = settings.tls_name.empty() ? server.host : settings.tls_name;
  const Io result = co_await stream.start_tls(*settings.tls, name, connect_timeout(settings));
  co_return result == Io::ok ? "" : stream.describe(result);
}

Task<std::string> log_in(Stream& stream, const Login& login, Duration timeout) {
  std::vector<RedisWords> steps;
  if (!login.user.empty() || !login.password.empty()) {
    RedisWords& auth = steps.emplace_back().add("AUTH");
    if (!login.user.empty()) auth.add(login.user);
    auth.add(login.password);
  }
  if (login.database != 0) steps.emplace_back().add("SELECT").add(login.database);
  steps.emplace_back().add("PING");

  for (const RedisWords& step : steps) {
    const RedisResult result = co_await round_trip(stream, step, timeout);
    const bool is_ping = step[0] == "PING";
    // NOPERM still proves that Redis answers, and a server that reports MISCONF can still be read.
    const bool is_alive = is_ping && (result.is_error("NOPERM") || result.is_error("MISCONF"));
    if (result.ok() ? result.value().text() == (is_ping ? "PONG" : "OK") : is_alive) continue;
    if (result.ok()) co_return "it does not answer as Redis does";
    // Redis quotes the arguments of an unknown command in its error, which would reveal the password.
    const bool may_quote_password = step[0] == "AUTH" && result.failure().starts_with("ERR unknown command");
    co_return may_quote_password ? "it does not know AUTH" : std::string{result.failure()};
  }
  co_return "";
}

}  // namespace

Duration connect_timeout(const Settings& settings) { return std::max(settings.timeout, Duration{1000}); }

Task<RedisResult> round_trip(Stream& stream, const RedisWords& command, Duration timeout) {
  const Instant deadline = Clock::now() + timeout;
  std::string output;
  append_command(output, command);
  Io result = co_await stream.write(output, {}, timeout);
  ReplyReader reader;
  Buffer input;
  while (result == Io::ok && reader.fault().empty()) {
    result = co_await stream.read(input, 16 * 1024, time_until(deadline));
    reader.feed(input.text());
    input.consume(input.text().size());
    std::optional<RedisResult> reply = reader.next();
    if (reply && reader.holds_bytes()) co_return RedisResult{RedisResult::Outcome::unknown, "it answered twice"};
    if (reply) co_return std::move(*reply);
    if (result == Io::ok && Clock::now() > deadline) result = Io::timed_out;
  }
  co_return RedisResult{RedisResult::Outcome::unknown, result == Io::ok ? reader.fault() : stream.describe(result)};
}

Task<ConnectResult> open_connection(Dialer& dialer, const Settings& settings, const Login& login) {
  Dialed dialed = co_await dialer.dial(connect_timeout(settings));
  if (!dialed.stream) co_return ConnectResult{.failure = std::move(dialed.failure)};
  std::string failure = co_await start_tls(dialed.stream, dialer.server(), settings);
  if (failure.empty()) failure = co_await log_in(dialed.stream, login, connect_timeout(settings));
  if (!failure.empty()) dialed.stream.close();
  co_return ConnectResult{std::move(dialed.stream), std::move(failure)};
}

}  // namespace sluice::redis
