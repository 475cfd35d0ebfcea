#include "server/log_line.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice {
namespace {

constexpr std::size_t longest_value = 32 * 1024;

// Sluice's own JSON log, and many others, use these names for nginx's variables.
constexpr std::pair<std::string_view, std::string_view> aliases[] = {
    {"client", "remote_addr"},         {"client_ip", "remote_addr"},
    {"remote_ip", "remote_addr"},      {"ip", "remote_addr"},
    {"method", "request_method"},      {"bytes", "body_bytes_sent"},
    {"seconds", "request_time"},       {"referer", "http_referer"},
    {"referrer", "http_referer"},      {"http_referrer", "http_referer"},
    {"user_agent", "http_user_agent"}, {"http_host", "host"}};
constexpr std::string_view time_names[] = {"time",      "time_iso8601", "time_local", "msec",
                                           "timestamp", "@timestamp",   "ts"};

std::optional<std::int64_t> two_digits(std::string_view text, std::size_t at) {
  const bool are_there =
      at + 2 <= text.size() && text[at - 1] == ':' && text[at] >= '0' && text[at] <= '6' && is_digit(text[at + 1]);
  return are_there ? std::optional<std::int64_t>{10 * (text[at] - '0') + text[at + 1] - '0'} : std::nullopt;
}

// Takes a fraction of a second, with its point, and gives it in milliseconds.
std::int64_t take_fraction(std::string_view& rest) {
  if (!rest.starts_with('.')) return 0;
  const std::string_view digits = rest.substr(1, rest.find_first_not_of("0123456789", 1) - 1);
  rest.remove_prefix(1 + digits.size());
  return parse_integer(std::string{digits}.append("000").substr(0, 3)).value_or(0);
}

}  // namespace

std::optional<std::string_view> LogLine::find(std::string_view variable) const {
  const auto found = std::ranges::find(variables, variable, &Field::name);
  return found == variables.end() ? std::nullopt : std::optional{found->value};
}

LogLineParser::LogLineParser(Arena& arena)
    : arena_(arena), scanner_(longest_value, [this](const JsonScanner::Scalar& value) { add_member(value); }) {}

const LogLine* LogLineParser::parse(std::string_view text) {
  line_.variables.clear();
  line_.client = line_.method = line_.target = line_.host = time_ = request_ = {};
  const bool is_read = text.starts_with('{') ? parse_json(text) : parse_combined(text);
  return is_read && line_.target.starts_with('/') && read_time(time_) ? &line_ : nullptr;
}

// nginx writes an unsafe byte as \xHH, and Apache puts a backslash before a quote.
std::optional<std::string_view> LogLineParser::take_quoted(std::string_view& rest) {
  rest = trim(rest);
  if (!rest.starts_with('"')) return std::nullopt;
  rest.remove_prefix(1);
  const std::size_t end = rest.find('"');
  if (end == std::string_view::npos) return std::nullopt;
  if (rest.substr(0, end).find('\\') == std::string_view::npos) return take_until(rest, '"');
  std::string text;
  for (; !rest.empty() && rest[0] != '"'; rest.remove_prefix(1)) {
    const std::optional<char> byte =
        rest.starts_with("\\x") ? percent_escape_at('%' + std::string{rest.substr(2, 2)}) : std::nullopt;
    if (rest.size() > 1 && rest[0] == '\\') rest.remove_prefix(byte ? 3 : 1);
    text += byte.value_or(rest[0]);
  }
  take_until(rest, '"');
  return arena_.keep(text);
}

bool LogLineParser::read_request(std::string_view request_line) {
  line_.method = take_until(request_line, ' ');
  line_.target = take_until(request_line, ' ');
  return !line_.target.empty();
}

bool LogLineParser::parse_combined(std::string_view text) {
  const auto add = [this](std::string_view name, std::string_view value) {
    line_.variables.push_back({name, value == "-" ? "" : value});
  };
  line_.client = take_until(text, ' ');
  take_until(text, ' ');
  add("remote_user", trim(take_until(text, '[')));
  time_ = take_until(text, ']');
  const std::optional<std::string_view> request = take_quoted(text);
  if (!request || !read_request(*request)) return false;
  text = trim(text);
  const std::string_view status = take_until(text, ' ');
  add("status", status);
  const std::string_view bytes = take_until(text, ' ');
  add("body_bytes_sent", bytes == "-" ? "0" : bytes);
  for (const char* name : {"http_referer", "http_user_agent"}) {
    if (const std::optional<std::string_view> value = take_quoted(text)) add(name, *value);
  }
  return parse_integer(status).has_value();
}

void LogLineParser::add_member(const JsonScanner::Scalar& value) {
  if (value.path.size() != 1) return;
  std::string_view name = value.path[0];
  const std::string_view text = arena_.keep(value.text == "-" ? "" : value.text);
  // The most precise time wins.
  if (std::ranges::count(time_names, name) > 0 && (time_.empty() || name == "msec")) time_ = text;
  const auto* alias = std::ranges::find(aliases, name, &std::pair<std::string_view, std::string_view>::first);
  name = alias == std::end(aliases) ? arena_.keep(name) : alias->second;
  if (name == "remote_addr") {
    line_.client = text;
  } else if (name == "request_method") {
    line_.method = text;
  } else if (name == "request_uri" || name == "uri" || name == "path" || name == "url") {
    if (line_.target.empty() || name == "request_uri") line_.target = text;
  } else if (name == "request") {
    request_ = text;
  } else {
    if (name == "host") line_.host = text;
    line_.variables.push_back({name, text});
  }
}

bool LogLineParser::parse_json(std::string_view text) {
  scanner_.reset();
  if (!scanner_.feed(text) || !scanner_.is_complete()) return false;
  if (!request_.empty()) return read_request(request_);
  const std::string_view args = line_.find("args").value_or(line_.find("query_string").value_or(""));
  if (!args.empty() && line_.target.find('?') == std::string_view::npos)
    line_.target = arena_.join({line_.target, "?", args});
  return !line_.method.empty();
}

bool LogLineParser::read_time(std::string_view text) {
  const bool is_common = text.size() > 2 && text[2] == '/';
  const std::size_t minutes_at =
      is_common ? std::string_view{"31/Jan/2030:00:"}.size() : std::string_view{"2030-01-31T00:"}.size();
  const std::optional<std::int64_t> minutes = two_digits(text, minutes_at);
  const std::optional<std::int64_t> seconds = two_digits(text, minutes_at + 3);
  if (!minutes || !seconds) {
    // This is Unix time, in seconds or in milliseconds.
    constexpr std::int64_t most_seconds = 99'999'999'999;
    const std::int64_t number = parse_integer(text.substr(0, text.find('.'))).value_or(0);
    text.remove_prefix(std::min(text.find('.'), text.size()));
    line_.unix_ms = number > most_seconds ? number : number * 1000 + take_fraction(text);
    return number > 0 && line_.unix_ms / 1000 <= most_seconds;
  }

  const std::string_view hour = text.substr(0, minutes_at);
  std::string_view offset = text.substr(minutes_at + 5);
  const std::int64_t fraction = take_fraction(offset);
  if (hour_text_.size() != hour.size() + 5 + offset.size() || !hour_text_.starts_with(hour) ||
      !hour_text_.ends_with(offset)) {
    hour_text_.assign(hour).append("00:00").append(offset);
    hour_ = is_common ? parse_time(hour_text_, "%d/%b/%Y:%T %z")
                      : parse_time(offset.empty() ? hour_text_ + 'Z' : hour_text_);
  }
  line_.unix_ms = (hour_.value_or(0) + 60 * *minutes + *seconds) * 1000 + fraction;
  return hour_.has_value();
}

}  // namespace sluice
