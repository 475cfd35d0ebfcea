#include "features/cors/rules.hpp"

#include <algorithm>

#include "sluice/base/text.hpp"

namespace sluice::features::cors {
namespace {

constexpr Error other_origin{403, "origin_not_allowed", "this origin may not call this route"};
constexpr std::size_t longest_origin = 512;
// A script needs these to keep within its limits.
constexpr std::string_view limit_headers =
    "Retry-After, RateLimit, RateLimit-Policy, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset";

std::string read_list(const Argument& list) {
  std::string joined;
  for (std::string_view rest = list.text(); !rest.empty();) {
    const std::string_view name = trim(take_until(rest, ','));
    if (!is_field_name(name)) list.fail_expecting("names with commas between them");
    joined.append(joined.empty() ? "" : ", ").append(name);
  }
  return joined;
}

bool is_option(const Argument& word) {
  return word == "credentials" || (!word.text().starts_with('~') && word.text().find('=') != std::string::npos);
}

bool matches(std::string_view pattern, std::string_view origin) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == origin;
  const std::string_view end = pattern.substr(star + 1);
  if (origin.size() < pattern.size() || !origin.starts_with(pattern.substr(0, star)) || !origin.ends_with(end))
    return false;
  return std::ranges::all_of(origin.substr(star, origin.size() - star - end.size()),
                             [](char c) { return is_letter(c) || is_digit(c) || c == '.' || c == '-'; });
}

}  // namespace

Rules::Rules(const Directive& directive, Loader& loader) {
  std::size_t count = 0;
  for (; count < directive.args.size() && !is_option(directive[count]); ++count) add_origin(directive[count], loader);
  if (count == 0) directive.fail(R"("cors" needs an origin before its options)");
  const Options options{directive, count, {"credentials", "methods=", "headers=", "expose=", "max_age="}};
  allows_credentials_ = options.has("credentials");
  if (allows_credentials_ && allows_any_)
    directive.fail(
        R"("cors *" cannot have "credentials", since any site could then act as its visitors; list the origins)");
  // Browsers take "*" literally where there are credentials, so it is given as whatever was asked for.
  if (const Argument* list = options.find("methods"); list && *list != "*") methods_ = read_list(*list);
  if (const Argument* list = options.find("headers"); list && *list != "*") headers_ = read_list(*list);
  if (methods_)
    std::ranges::transform(*methods_, methods_->begin(),
                           [](char c) { return is_letter(c) ? static_cast<char>(c & ~0x20) : c; });
  exposed_ = options.has("expose") ? read_list(*options.find("expose")).append(", ").append(limit_headers)
                                   : std::string{limit_headers};
  if (const Argument* time = options.find("max_age")) max_age_ = std::to_string(time->duration().count() / 1000);
}

void Rules::add_origin(const Argument& word, Loader& loader) {
  if (std::optional<Regex> pattern = loader.marked_regex(word)) return patterns_.push_back(std::move(*pattern));
  if (word == "*") allows_any_ = true;
  // A browser sends neither a final slash nor the scheme's usual port.
  std::string origin = lower_case(word.text());
  if (origin.ends_with('/')) origin.pop_back();
  if (origin.ends_with(origin.starts_with("https:") ? ":443" : ":80")) origin.erase(origin.rfind(':'));
  const std::size_t scheme_end = origin.find("://");
  const std::string_view host = scheme_end == std::string::npos ? "" : std::string_view{origin}.substr(scheme_end + 3);
  const bool is_origin =
      !host.empty() && host.substr(host.starts_with("*.") ? 2 : 0).find_first_of("*/$,") == std::string_view::npos;
  if (!is_origin && word != "*" && word != "null")
    word.fail_expecting("an origin such as https://app.example.com or https://*.example.com");
  origins_.push_back(std::move(origin));
}

bool Rules::allows(std::string_view origin) const {
  if (origin.empty() || origin.size() > longest_origin) return false;
  return allows_any_ ||
         std::ranges::any_of(origins_, [origin](const std::string& one) { return matches(one, origin); }) ||
         std::ranges::any_of(patterns_, [origin](const Regex& pattern) { return pattern.matches(origin); });
}

bool Rules::is_preflight(const Request& request) {
  return request.method == "OPTIONS" && request.headers.find("Origin") &&
         request.headers.find("Access-Control-Request-Method");
}

Verdict Rules::answer_preflight(Exchange& exchange) const {
  exchange.answered_by = "cors";
  return allows(*exchange.request.headers.find("Origin")) ? exchange.respond(204, "") : exchange.fail(other_origin);
}

void Rules::mark_reply(Exchange& exchange) const {
  const Headers& asked = exchange.request.headers;
  Headers& headers = exchange.response.headers;
  headers.remove_if([](const Field& field) { return starts_with_ignoring_case(field.name, "Access-Control-Allow-"); });
  const std::string_view origin = asked.find("Origin").value_or("");
  if (!allows_any_) add_vary(headers, "Origin");
  if (!allows_any_ && !allows(origin)) return;
  headers.add("Access-Control-Allow-Origin", allows_any_ ? "*" : origin);
  if (allows_credentials_) headers.add("Access-Control-Allow-Credentials", "true");
  if (!is_preflight(exchange.request)) return headers.add("Access-Control-Expose-Headers", exposed_);

  const auto allow = [&](std::string_view name, const std::optional<std::string>& listed, std::string_view question) {
    const std::string_view allowed = listed ? *listed : asked.find(question).value_or("");
    if (!allowed.empty()) headers.add(name, allowed);
    if (!listed) add_vary(headers, question);
  };
  allow("Access-Control-Allow-Methods", methods_, "Access-Control-Request-Method");
  allow("Access-Control-Allow-Headers", headers_, "Access-Control-Request-Headers");
  headers.set("Access-Control-Max-Age", max_age_);
}

}  // namespace sluice::features::cors
