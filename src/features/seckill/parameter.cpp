#include "features/seckill/parameter.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "sluice/base/text.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::seckill {
namespace {

// Returns a parameter's name for error messages, such as `user ("userId" in the JSON body)`.
std::string name_for_clients(std::string_view name, std::string written) {
  constexpr std::pair<std::string_view, std::string_view> places[] = {
      {"$json_", "in the JSON body"},  {"$form_", "in the form"},         {"$arg_", "in the query"},
      {"$http_", "among the headers"}, {"$cookie_", "among the cookies"}, {"$jwt_claim_", "in the token"}};
  std::erase_if(written, [](char c) { return c == '{' || c == '}'; });
  for (const auto& [start, place] : places) {
    if (written.starts_with(start) && written.rfind('$') == 0)
      return fmt::format(R"({} ("{}" {}))", name, written.substr(start.size()), place);
  }
  return std::string{name};
}

}  // namespace

Parameter::Parameter(const Options& options, std::string_view name, std::size_t max_bytes, Loader& loader)
    : text_(loader.compile_exact(options.required(name))),
      undecoded_(loader.compile(options.required(name))),
      is_decoded_(std::ranges::any_of(
          text_.parts(),
          [](const Template::Part& part) { return part.variable && part.variable->name.starts_with("arg_"); })),
      max_bytes_(max_bytes),
      name_(name_for_clients(name, options.required(name).shown())),
      is_from_json_(options.required(name).shown().find("json_") != std::string::npos) {}

std::string_view Parameter::read(Exchange& exchange, std::optional<Error>& error) const {
  if (error) return "";
  std::string_view value = text_.render(exchange);
  const auto is_missing = [&exchange](const Template::Part& part) {
    return part.variable && part.variable->read(exchange).value_or("").empty();
  };
  if (value.empty() || (text_.parts().size() > 1 && std::ranges::any_of(text_.parts(), is_missing))) {
    error = missing(exchange);
    return value;
  }
  const bool is_text = is_utf8(value);
  // A query argument that is not UTF-8 may be in another character set, so it is kept percent-encoded.
  if (!is_text && is_decoded_) {
    std::string encoded;
    append_percent_encoded(encoded, value, ByteSet{}.with_range(128, 255));
    value = exchange.arena.keep(encoded);
  }
  if (value.size() > max_bytes_ || (!is_text && !is_decoded_)) {
    error = invalid(fmt::format("must be UTF-8 of at most {} bytes", max_bytes_), exchange);
  }
  return value;
}

Error Parameter::invalid(std::string_view how, Exchange& exchange) const {
  return errors::bad_request.saying(exchange.arena.join({name_, " ", how}));
}

Error Parameter::missing(Exchange& exchange) const {
  const std::string_view body = exchange.body.text().value_or("");
  if (is_from_json_ && !body.empty() && !nlohmann::json::accept(body))
    return {400, "invalid_json", "the body is not valid JSON"};
  return invalid("is required, as text or a number", exchange);
}

}  // namespace sluice::features::seckill
