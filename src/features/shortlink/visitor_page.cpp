#include "features/shortlink/visitor_page.hpp"

#include <boost/algorithm/string/replace.hpp>

namespace sluice::features::shortlink {
namespace {

constexpr std::string_view page_text =
#include "features/shortlink/visitor_page.html.inc"
    ;
constexpr std::string_view password_field =
    R"(<label>Password <input name="password" type="password" required autofocus></label>)";

}  // namespace

Verdict refuse_with_form(const Error& cause, bool asks_for_password, Exchange& exchange) {
  const Headers& headers = exchange.request.headers;
  // An app's own browser may accept anything, and only its user agent tells that it can show a page.
  const bool may_show_pages = headers.find("User-Agent").value_or("").starts_with("Mozilla/") &&
                              headers.find("Accept").value_or("").find("json") == std::string_view::npos;
  if (!may_show_pages && !prefers_html(headers)) return exchange.fail(cause);

  std::string page{page_text};
  boost::replace_all(page, "%MESSAGE%", asks_for_password ? cause.message : "this link can be opened only a few times");
  boost::replace_all(page, "%FIELD%", asks_for_password ? password_field : "");
  exchange.error = cause;
  exchange.response.headers.set("Content-Security-Policy",
                                "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'");
  return exchange.respond(cause.status, exchange.arena.keep(page), "text/html; charset=utf-8");
}

}  // namespace sluice::features::shortlink
