#include "features/access_log/line_format.hpp"

#include "sluice/base/text.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::access_log {
namespace {

constexpr const char* combined = R"($remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent )"
                                 R"("$http_referer" "$http_user_agent")";

constexpr const char* json =
    R"({"time":"$time_iso8601","request_id":"$request_id","client":"$remote_addr","host":"$host",)"
    R"("method":"$request_method","uri":"$request_uri","status":$status,"bytes":$body_bytes_sent,)"
    R"("seconds":$request_time,"reason":"$reply_reason","upstream":"$upstream_addr",)"
    R"("upstream_status":"$upstream_status","referer":"$http_referer","user_agent":"$http_user_agent"})";

constexpr ByteSet unsafe_in_quotes = ByteSet{}.with_range(0, 31).with("\"\\").with_range(127, 255);

}  // namespace

LineFormat::LineFormat(BuiltIn which, Loader& loader)
    : escape_(which == BuiltIn::json ? Escape::json : Escape::standard),
      parts_(loader.compile(Argument{loader.http(), {}, which == BuiltIn::json ? json : combined}).parts()),
      adds_reason_(which == BuiltIn::combined_with_reason) {}

LineFormat::LineFormat(const Directive& log_format, Loader& loader) : source_(&log_format) {
  std::size_t first = 1;
  if (log_format[1].text().starts_with("escape=")) {
    escape_ = static_cast<Escape>(log_format[first++].slice(7).one_of({"default", "json", "none"}));
  }
  if (first == log_format.args.size()) log_format.fail(R"("log_format" needs the text of a line)");
  for (std::size_t i = first; i < log_format.args.size(); ++i) {
    const Template text = loader.compile(log_format[i]);
    parts_.insert(parts_.end(), text.parts().begin(), text.parts().end());
  }
}

void LineFormat::append_line(std::string& out, Exchange& exchange) const {
  for (const Template::Part& part : parts_) {
    if (!part.variable) {
      out += part.literal;
      continue;
    }
    const Value value = part.variable->read(exchange);
    switch (escape_) {
      case Escape::standard: append_hex_escaped(out, value.value_or("-"), unsafe_in_quotes); break;
      case Escape::json: append_json_escaped(out, value.value_or("")); break;
      case Escape::none: append_hex_escaped(out, value.value_or(""), unsafe_in::header); break;
    }
  }
  if (adds_reason_ && exchange.error) out.append(" reason=").append(exchange.error->label);
  out += '\n';
}

}  // namespace sluice::features::access_log
