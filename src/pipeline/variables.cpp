#include "pipeline/variables.hpp"

#include <unistd.h>

#include <algorithm>
#include <ctime>

#include <fmt/chrono.h>

#include "pipeline/exact_values.hpp"
#include "pipeline/virtual_hosts.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/field_variables.hpp"

namespace sluice {
namespace {

Value number(Exchange& exchange, std::uint64_t value) {
  return exchange.arena.keep_integer(static_cast<std::int64_t>(value));
}

Value port(Exchange& exchange, std::uint16_t value) { return value == 0 ? "" : number(exchange, value); }

Value basic_user(Exchange& exchange) {
  const std::optional<BasicCredentials> given = basic_credentials(exchange.request.headers, exchange.arena);
  return given ? Value{given->name} : std::nullopt;
}

Value cookie(const Headers& headers, std::string_view name) {
  Value first;
  for_each_cookie(headers, [&](std::string_view given, std::string_view value) {
    if (!first && equals_ignoring_case(given, name)) first = value;
  });
  return first;
}

struct LocalTime {
  std::time_t second = 0;
  std::string common_log;
  std::string iso8601;
};

const LocalTime& local_time() {
  thread_local LocalTime cached;
  const std::time_t now = std::time(nullptr);
  if (now != cached.second) {
    const std::tm parts = fmt::localtime(now);
    cached = {now, fmt::format("{:%d/%b/%Y:%T %z}", parts), fmt::format("{:%FT%T%z}", parts)};
    cached.iso8601.insert(cached.iso8601.size() - 2, ":");
  }
  return cached;
}

void declare_request(Registry& registry) {
  const auto add = [&registry](std::string_view name, VariableReader read) {
    registry.variable(name, {std::move(read)});
  };
  const auto args = [](Exchange& x) { return unless_empty(x.request.args); };
  const auto set_args = [](Exchange& x, std::string_view value) {
    x.request.args = value;
    x.request.rewritten = true;
  };
  const auto add_with_query = [&registry](std::string_view name, VariableReader read) {
    registry.variable(name, {.read = std::move(read), .sources = source::query});
  };
  registry.variable("args", {.read = args, .write = set_args, .sources = source::query});
  add_with_query("query_string", args);
  add("is_args", [](Exchange& x) { return x.request.args.empty() ? "" : "?"; });
  for (const auto* name : {"uri", "document_uri"}) add(name, [](Exchange& x) { return unless_empty(x.request.uri); });
  add_with_query("request", [](Exchange& x) { return x.request.line; });
  add_with_query("request_uri", [](Exchange& x) { return unless_empty(x.request.target); });
  add("request_method", [](Exchange& x) { return unless_empty((x.parent ? x.parent : &x)->request.method); });
  add("server_protocol", [](Exchange& x) {
    return x.request.version == 10 ? "HTTP/1.0" : x.request.version == 20 ? "HTTP/2.0" : "HTTP/1.1";
  });
  add("http2", [](Exchange& x) { return x.request.version != 20 ? "" : x.connection->tls ? "h2" : "h2c"; });
  add("host", [](Exchange& x) -> Value { return x.request.host.empty() ? x.routing.server->name : x.request.host; });
  add("content_length", [](Exchange& x) {
    const std::optional<std::uint64_t> stored = x.request.chunked ? x.body.size() : std::nullopt;
    return stored ? number(x, *stored) : x.request.headers.find("Content-Length");
  });
  add("content_type", [](Exchange& x) { return joined_field(x.request.headers, "content_type", x.arena); });
  add("request_port", [](Exchange& x) { return x.request.port.empty() ? "" : x.request.port; });
  add("is_request_port", [](Exchange& x) { return x.request.port.empty() ? "" : ":"; });
  add("request_length", [](Exchange& x) { return number(x, x.bytes.received); });
  add("request_id", [](Exchange& x) { return x.id(); });
  add("remote_user", basic_user);
  registry.variable_family("arg_", [](std::string_view wanted) {
    const std::string name{wanted};
    return Variable{.read = [name](Exchange& x) { return find_argument(x.request.args, name); },
                    .sources = sources_of_part(name),
                    .read_exact = [name](Exchange& x) { return sole_argument(x.request.args, name, x.arena); }};
  });
  registry.variable_family("cookie_", [](std::string_view wanted) {
    const std::string name{wanted};
    // A session's cookie may have any name.
    return Variable{.read = [name](Exchange& x) { return cookie(x.request.headers, name); },
                    .sources = source::credential,
                    .read_exact = [name](Exchange& x) { return sole_cookie(x.request.headers, name); }};
  });
  registry.variable_family("http_", [](std::string_view wanted) {
    const std::string name{wanted};
    return Variable{.read = [name](Exchange& x) { return joined_field(x.request.headers, name, x.arena); },
                    .sources = sources_of_part(name),
                    .read_exact = [name](Exchange& x) { return sole_field(x.request.headers, name, x.arena); }};
  });
}

void declare_connection(Registry& registry) {
  const auto add = [&registry](std::string_view name, VariableReader read) {
    registry.variable(name, {std::move(read)});
  };
  add("remote_addr", [](Exchange& x) { return x.client.text; });
  add("remote_port", [](Exchange& x) { return port(x, x.client.port); });
  add("binary_remote_addr", [](Exchange& x) {
    const IpAddress& address = x.client.address;
    const std::size_t size = address.family == IpAddress::Family::v6 ? 16 : 4;
    return x.arena.keep({reinterpret_cast<const char*>(address.bytes.data()), size});
  });
  add("server_addr", [](Exchange& x) { return x.arena.keep(x.connection->local.address.text()); });
  add("server_port", [](Exchange& x) { return port(x, x.connection->local.port); });
  add("server_name", [](Exchange& x) -> Value { return x.routing.server->name; });
  add("scheme", [](Exchange& x) { return x.connection->tls ? "https" : "http"; });
  add("https", [](Exchange& x) { return x.connection->tls ? "on" : ""; });
  add("connection", [](Exchange& x) { return number(x, x.connection->number); });
  add("connection_requests", [](Exchange& x) { return number(x, x.connection->requests); });
  add("connection_time", [](Exchange& x) { return seconds_text(Clock::now() - x.connection->opened, x.arena); });
  add("pipe", [](Exchange& x) { return x.connection->is_pipelined ? "p" : "."; });
  add("pid", [](Exchange& x) { return number(x, ::getpid()); });
  add("hostname", [name = host_name()](Exchange&) -> Value { return name; });
  // This is the release of nginx whose behaviour Sluice follows.
  add("nginx_version", [](Exchange&) { return "1.31.1"; });
  add("sluice_version", [](Exchange&) { return SLUICE_VERSION; });
}

void declare_reply_and_time(Registry& registry) {
  const auto add = [&registry](std::string_view name, VariableReader read) {
    registry.variable(name, {std::move(read)});
  };
  const auto add_of_reply = [&registry](std::string_view name, VariableReader read) {
    registry.variable(name, Variable::given_by(source::reply, std::move(read)));
  };
  add_of_reply("status", [](Exchange& x) { return x.response.status == 0 ? "000" : number(x, x.response.status); });
  add_of_reply("reply_reason",
               [](Exchange& x) { return x.error ? Value{x.error->label} : unless_empty(x.answered_by); });
  add_of_reply("request_completion", [](Exchange& x) { return x.bytes.is_reply_complete ? "OK" : ""; });
  registry.variable("limit_rate", {.read = [](Exchange& x) { return number(x, x.reply.rate_limit()); },
                                   .write =
                                       [](Exchange& x, std::string_view value) {
                                         if (const std::optional<std::uint64_t> rate = parse_size(value))
                                           x.reply.set_rate_limit(*rate);
                                       }});
  add_of_reply("bytes_sent", [](Exchange& x) { return number(x, x.bytes.sent); });
  add_of_reply("body_bytes_sent", [](Exchange& x) { return number(x, x.bytes.body_sent); });
  registry.variable_family("sent_http_", [](std::string_view name) {
    if (equals_ignoring_case(name, "content_length")) {
      return Variable::given_by(source::reply, [](Exchange& x) {
        return x.response.content_length ? number(x, *x.response.content_length) : Value{};
      });
    }
    return Variable::given_by(source::reply, [name = std::string{name}](Exchange& x) {
      return joined_field(x.response.headers, name, x.arena);
    });
  });
  registry.variable_family("sent_trailer_", [](std::string_view name) {
    return Variable::given_by(source::reply, [name = std::string{name}](Exchange& x) {
      return joined_field(x.response.trailers, name, x.arena);
    });
  });
  add("request_time", [](Exchange& x) { return seconds_text(Clock::now() - x.started, x.arena); });
  add("msec", [](Exchange& x) { return seconds_text(std::chrono::system_clock::now().time_since_epoch(), x.arena); });
  add("date_gmt",
      [](Exchange& x) { return x.arena.keep(fmt::format("{:%A, %d-%b-%Y %T} GMT", fmt::gmtime(std::time(nullptr)))); });
  add("date_local", [](Exchange& x) {
    return x.arena.keep(fmt::format("{:%A, %d-%b-%Y %T %Z}", fmt::localtime(std::time(nullptr))));
  });
  add("time_local", [](Exchange& x) { return x.arena.keep(local_time().common_log); });
  add("time_iso8601", [](Exchange& x) { return x.arena.keep(local_time().iso8601); });
}

}  // namespace

Value joined_field(const Headers& headers, std::string_view name, Arena& arena) {
  const auto matches = [name](const Field& field) { return is_field_of_variable(field.name, name); };
  const auto first = std::ranges::find_if(headers, matches);
  if (first == headers.end()) return std::nullopt;
  if (std::none_of(first + 1, headers.end(), matches)) return first->value;
  std::string joined{first->value};
  for (auto field = first + 1; field != headers.end(); ++field) {
    if (matches(*field)) joined.append(equals_ignoring_case(name, "cookie") ? "; " : ", ").append(field->value);
  }
  return arena.keep(joined);
}

std::string_view seconds_text(std::chrono::nanoseconds time, Arena& arena) {
  const std::int64_t milliseconds = std::chrono::duration_cast<Duration>(time).count();
  return arena.keep(fmt::format("{}.{:03}", milliseconds / 1000, milliseconds % 1000));
}

void declare_core_variables(Registry& registry) {
  declare_request(registry);
  declare_connection(registry);
  declare_reply_and_time(registry);
}

}  // namespace sluice
