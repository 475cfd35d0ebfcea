#pragma once

#include "features/shortlink/site.hpp"

namespace sluice::features::shortlink {

RouteBuilder::HandlerPtr make_create(const Site& site);
RouteBuilder::HandlerPtr make_statistics(const Directive& directive, const Site& site, Loader& loader);
RouteBuilder::HandlerPtr make_qr(const Site& site);
RouteBuilder::HandlerPtr make_form(const Argument& action);

}  // namespace sluice::features::shortlink
