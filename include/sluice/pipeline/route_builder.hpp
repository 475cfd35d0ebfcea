#pragma once

#include <algorithm>
#include <initializer_list>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "sluice/config/directive.hpp"
#include "sluice/pipeline/handler.hpp"
#include "sluice/pipeline/loader.hpp"
#include "sluice/pipeline/reply_filter.hpp"
#include "sluice/pipeline/router.hpp"

namespace sluice {

class TlsContext;
struct Route;
class TlsHook;
enum class TlsStep;

// What a server does before it chooses a location, in order.
enum class ArrivalStage { real_address, script, rewrite };

// The parts of the access phase, in their order.
enum class AccessStage {
  preaccess,  // The real address is found, and nginx's own limits apply.
  anonymous,
  authentication,
  late_rewrite,  // This part of the rewrite phase reads an identity. Subrequests run it too.
  identified,
  after_scripts,
};

// The stage for a check that reads these sources: after the scripts if one is a script, and else after authentication.
constexpr AccessStage stage_for(Sources sources) {
  return sources & source::script ? AccessStage::after_scripts : AccessStage::identified;
}

// A feature with this base authenticates requests.
class Authenticator {
 public:
  virtual ~Authenticator() = default;
  // The kinds of authentication, or script, that requests pass in this block.
  virtual Sources checks_in(const Directive& block) const = 0;
};

// The checks that all Authenticator features together apply in this block.
Sources checks_in(const Directive& block, const Loader& loader);

// The route of one block, while features add to it. Within a phase, handlers run in the order of the feature table.
class RouteBuilder {
 public:
  using HandlerPtr = std::shared_ptr<const Handler>;

  virtual ~RouteBuilder() = default;

  virtual Loader& loader() = 0;
  // The http, server or location block, or a branch of a location: an `if` with settings, or a `limit_except`.
  virtual const Directive& block() const = 0;
  // For a branch this is its location, and otherwise block().
  virtual const Directive& whole_block() const = 0;
  // The block whose directives make the reply. A branch that has no such directive uses its location's.
  virtual const Directive& content_block() const = 0;
  // The route of an `if` in this location, which the rewrite phase may assign to Routing::route. It is null in a
  // `limit_except`, which keeps its own settings.
  virtual const Route* branch(const Directive& block) = 0;
  // The TLS context of this block's server, or null.
  virtual std::shared_ptr<const TlsContext> server_tls() const = 0;
  // The path of an exact or prefix location, or nothing for any other block. The view lasts as long as the
  // configuration.
  virtual std::optional<std::string_view> location_path() const = 0;

  // The router of this block's server. It may be used once the configuration is serving.
  virtual Router router() const = 0;
  // Fails unless the server has a location of this name, such as "@fallback".
  void require_named_location(const Argument& name) const;

  const Directive* own(std::string_view name) { return used(content_block().find(name)); }
  const Directive* inherited(std::string_view name) { return used(block().inherited(name)); }
  bool flag(std::string_view name, bool otherwise);
  Duration duration(std::string_view name, Duration otherwise);

  // Records that the route renders this directive's templates, so that the body is read early if a template needs it.
  // The lookups above record this themselves.
  virtual void uses(const Directive& directive) = 0;
  // Calls uses() for each of the block's directives that has this name.
  virtual void uses_all(const Directive& block, std::string_view name) = 0;

  // Adds a handler that runs before a location is chosen. It applies only to a server block.
  virtual void on_arrival(HandlerPtr handler, ArrivalStage stage) = 0;
  // This too applies only to a server block. The hooks of the client's hello are those of the address's default server.
  virtual void on_tls_step(TlsStep step, std::shared_ptr<const TlsHook> hook) = 0;
  virtual void on_rewrite(HandlerPtr handler) = 0;
  virtual void on_access(HandlerPtr handler, AccessStage stage = AccessStage::identified) = 0;
  // Adds an access handler. Loading warns if another directive would answer before the handler runs.
  virtual void guard(HandlerPtr handler, const Directive& source, AccessStage stage = AccessStage::identified) = 0;
  // Adds a guard that says who may enter. Under `satisfy any`, passing one such guard is enough.
  virtual void authorize(HandlerPtr handler, const Directive& source, AccessStage stage) = 0;
  // Adds a handler that runs after the access phase. Subrequests run it too.
  virtual void before_content(HandlerPtr handler) = 0;
  // Sets the content handler. A location has at most one.
  virtual void set_content(HandlerPtr handler, const Directive& source) = 0;
  // Sets the content handler for a route whose directives set none. The log attributes its replies to `name`.
  virtual void set_default_content(HandlerPtr handler, std::string_view name) = 0;
  // Replaces the content handler with the handler that `wrap` builds around it.
  virtual void wrap_content(std::function<HandlerPtr(HandlerPtr content)> wrap) = 0;
  virtual void set_error_pages(std::shared_ptr<const ErrorPages> pages) = 0;
  // Within a stage, filters run in the order of the feature table.
  virtual void add_filter(FilterStage stage, std::shared_ptr<const ReplyFilter> filter) = 0;
  virtual void on_log(std::shared_ptr<const LogHandler> handler) = 0;

  // Replaces the default of client_max_body_size.
  virtual void expects_large_bodies(std::uint64_t most_bytes) = 0;
  // Records that the rewrite phase answers the request, so that this stage and all later stages are skipped.
  virtual void answers_before(AccessStage stage, const Directive& source) = 0;
  // Makes "/dir" redirect to this location, if the location is "/dir/".
  virtual void redirect_to_trailing_slash() = 0;

 private:
  const Directive* used(const Directive* directive) {
    if (directive) uses(*directive);
    return directive;
  }
};

// Caches what a feature compiles from a list of directives that is inherited as a whole. The list is compiled once, for
// the block that holds it, however many locations inherit it.
template <class T>
class InheritedList {
 public:
  InheritedList(std::initializer_list<std::string_view> names) : names_(names) {}

  // `make` is given the directives in the file's order. The result is null if no enclosing block has any.
  template <class Make>
  std::shared_ptr<const T> of(RouteBuilder& route, Make make) {
    for (const Directive* block = &route.block(); block; block = block->parent) {
      if (std::ranges::none_of(names_, [&](std::string_view name) { return block->find(name); })) continue;
      auto [place, is_new] = made_.try_emplace(block);
      if (is_new) place->second = make(listed_in(*block));
      for (const std::string_view name : names_) route.uses_all(*block, name);
      return place->second;
    }
    return nullptr;
  }

 private:
  std::vector<const Directive*> listed_in(const Directive& block) const {
    std::vector<const Directive*> listed;
    for (const auto& child : block.children) {
      if (std::ranges::count(names_, child->name) > 0) listed.push_back(child.get());
    }
    return listed;
  }

  std::vector<std::string_view> names_;
  std::map<const Directive*, std::shared_ptr<const T>> made_;
};

}  // namespace sluice
