#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "sluice/config/directive.hpp"
#include "sluice/pipeline/loader.hpp"
#include "sluice/pipeline/route_builder.hpp"
#include "sluice/pipeline/template.hpp"

namespace sluice {

class Registry {
 public:
  virtual ~Registry() = default;

  virtual void directive(DirectiveRule rule) = 0;
  // Declares a directive that makes a location's reply.
  void content_directive(std::string_view name, std::size_t least_args, std::size_t most_args) {
    content_directive(name, least_args, most_args, {"location"});
  }
  void content_directive(std::string_view name, std::size_t least_args, std::size_t most_args,
                         std::vector<std::string_view> in) {
    directive(
        {.name = name, .in = std::move(in), .least_args = least_args, .most_args = most_args, .makes_reply = true});
  }
  // Declares a directive with one argument that may appear once in each of http, server and location.
  void setting(std::string_view name) { directive({name, any_http_level}); }

  virtual void variable(std::string_view name, Variable variable) = 0;
  // Declares a family of variables such as $arg_NAME. `make` is given the text after the prefix.
  virtual void variable_family(std::string_view prefix, std::function<Variable(std::string_view)> make) = 0;
};

// One folder under src/features/. Every load makes new instances, calls them on the main thread in the order below,
// and keeps them, unchanging, as long as the configuration. Only start() may have side effects.
class Feature {
 public:
  virtual ~Feature() = default;

  virtual void declare(Registry& registry) = 0;
  // Defines the variables that the configuration introduces, before any template is compiled.
  virtual void define(Loader& /*loader*/) {}
  // Reads what is declared once, such as zones.
  virtual void configure(Loader& /*loader*/) {}
  // Adds handlers to one route. It is called for the http block, and then for each server, location and branch,
  // outermost first.
  virtual void compile(RouteBuilder& /*route*/) {}
  // Runs before the configuration serves, but not under -t. An exception rejects the configuration.
  virtual void start() {}
};

using FeatureFactory = std::unique_ptr<Feature> (*)();

// A feature with this base adds its part to what `health` reports.
class StatusSource {
 public:
  virtual ~StatusSource() = default;
  virtual void report(nlohmann::json& status, Worker& worker) const = 0;
};

}  // namespace sluice
