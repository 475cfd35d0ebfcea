#include "features/admin/console.hpp"

#include <algorithm>

namespace sluice::features::admin {
namespace {

struct File {
  std::string_view name;
  std::string_view text;
};

constexpr File files[] = {
    {
        "access.js",
#include "features/admin/console/access.js.inc"
    },
    {
        "advice.js",
#include "features/admin/console/advice.js.inc"
    },
    {
        "api.js",
#include "features/admin/console/api.js.inc"
    },
    {
        "cache.js",
#include "features/admin/console/cache.js.inc"
    },
    {
        "chart.js",
#include "features/admin/console/chart.js.inc"
    },
    {
        "console.css",
#include "features/admin/console/console.css.inc"
    },
    {
        "consumers.js",
#include "features/admin/console/consumers.js.inc"
    },
    {
        "dom.js",
#include "features/admin/console/dom.js.inc"
    },
    {
        "fleet.js",
#include "features/admin/console/fleet.js.inc"
    },
    {
        "format.js",
#include "features/admin/console/format.js.inc"
    },
    {
        "forms.js",
#include "features/admin/console/forms.js.inc"
    },
    {
        "icon.svg",
#include "features/admin/console/icon.svg.inc"
    },
    {
        "index.html",
#include "features/admin/console/index.html.inc"
    },
    {
        "limits.js",
#include "features/admin/console/limits.js.inc"
    },
    {
        "link.js",
#include "features/admin/console/link.js.inc"
    },
    {
        "link_form.js",
#include "features/admin/console/link_form.js.inc"
    },
    {
        "link_import.js",
#include "features/admin/console/link_import.js.inc"
    },
    {
        "link_routing.js",
#include "features/admin/console/link_routing.js.inc"
    },
    {
        "links.js",
#include "features/admin/console/links.js.inc"
    },
    {
        "live.js",
#include "features/admin/console/live.js.inc"
    },
    {
        "main.js",
#include "features/admin/console/main.js.inc"
    },
    {
        "orders.js",
#include "features/admin/console/orders.js.inc"
    },
    {
        "parts.js",
#include "features/admin/console/parts.js.inc"
    },
    {
        "rooms.js",
#include "features/admin/console/rooms.js.inc"
    },
    {
        "sales.js",
#include "features/admin/console/sales.js.inc"
    },
};

// Trusted Types make the browser refuse markup built from strings, so a visitor's text cannot become HTML.
constexpr std::string_view policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

std::string_view type_of(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

}  // namespace

Verdict serve_console(std::string_view path, Exchange& exchange) {
  const File* file = std::ranges::find(files, path.empty() ? "index.html" : path, &File::name);
  if (file == std::end(files)) return exchange.fail(errors::not_found);
  if (!exchange.request.is_get_or_head()) return exchange.refuse_method("GET, HEAD");
  exchange.response.headers.set("Content-Security-Policy", policy);
  exchange.response.headers.set("Referrer-Policy", "no-referrer");
  return exchange.respond(200, file->text, type_of(file->name));
}

}  // namespace sluice::features::admin
