#pragma once

#include "features/shortlink/link_location.hpp"

namespace sluice::features::shortlink {

// These functions create the content handlers of shortlink_create, shortlink_stats, shortlink_qr and shortlink_form.
RouteBuilder::HandlerPtr make_create(const LinkLocation& location);
RouteBuilder::HandlerPtr make_statistics(const Directive& directive, const LinkLocation& location, Loader& loader);
RouteBuilder::HandlerPtr make_qr(const LinkLocation& location);
RouteBuilder::HandlerPtr make_form(const Directive& directive);

}  // namespace sluice::features::shortlink
