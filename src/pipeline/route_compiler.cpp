#include "pipeline/route_compiler.hpp"

#include <fmt/core.h>

#include "pipeline/core_settings.hpp"
#include "pipeline/satisfy_any.hpp"

namespace sluice {
namespace {

std::vector<std::string> read_methods(const Directive& limit_except) {
  static const std::vector<std::string_view> known{"GET",       "HEAD", "POST",   "PUT",     "DELETE",
                                                   "MKCOL",     "COPY", "MOVE",   "OPTIONS", "PROPFIND",
                                                   "PROPPATCH", "LOCK", "UNLOCK", "PATCH"};
  std::vector<std::string> methods;
  for (const Argument& word : limit_except.args) {
    const auto method =
        std::ranges::find_if(known, [&word](std::string_view name) { return equals_ignoring_case(name, word.text()); });
    if (method == known.end()) word.one_of(known);
    methods.emplace_back(*method);
    if (*method == "GET") methods.emplace_back("HEAD");
  }
  return methods;
}

class Builder final : public RouteBuilder {
 public:
  Builder(ConfigLoader& loader, const Directive& block, std::optional<std::string_view> location_path)
      : loader_(loader), block_(block), location_path_(location_path) {}

  Loader& loader() override { return loader_; }
  const Directive& block() const override { return block_; }
  const Directive& whole_block() const override { return is_branch() ? *block_.parent : block_; }
  const Directive& content_block() const override {
    return is_branch() && !loader_.has_content(block_) ? *block_.parent : block_;
  }
  const Route* branch(const Directive& block) override {
    return is_branch() ? nullptr : branches_.emplace_back(&block, std::make_shared<Route>()).second.get();
  }
  std::shared_ptr<const TlsContext> server_tls() const override {
    return block_.name == "http" ? nullptr : loader_.latest_server().tls.context;
  }
  std::optional<std::string_view> location_path() const override { return location_path_; }

  void uses(const Directive& directive) override { used_.push_back(&directive); }
  void uses_all(const Directive& block, std::string_view name) override {
    feature_needs_body_ |= loader_.any_needs_body(block, name);
  }

  void on_arrival(HandlerPtr handler, ArrivalStage stage) override { arrival_.emplace(stage, std::move(handler)); }
  void on_tls_step(TlsStep step, std::shared_ptr<const TlsHook> hook) override {
    (step == TlsStep::client_hello ? route_.hello_hooks : route_.certificate_hooks).push_back(std::move(hook));
  }
  void on_rewrite(HandlerPtr handler) override { route_.handlers.push_back(std::move(handler)); }
  void on_access(HandlerPtr handler, AccessStage stage) override { access_.emplace(stage, std::move(handler)); }
  void guard(HandlerPtr handler, const Directive& source, AccessStage stage) override {
    on_access(std::move(handler), stage);
    guards_.emplace(stage, &source);
  }
  void authorize(HandlerPtr handler, const Directive& source, AccessStage stage) override {
    const Directive* rule = block_.inherited("satisfy");
    // A script from further out, such as a ban list, was not written to let anyone in.
    const bool is_outer_script =
        rule && source.name.starts_with("access_by_lua") && source.parent->inherited("satisfy") != rule;
    if (!rule || (*rule)[0] != "any" || is_outer_script) return guard(std::move(handler), source, stage);
    alternatives_.push_back(std::move(handler));
    guards_.emplace(stage, &source);
  }

  void before_content(HandlerPtr handler) override { before_content_.push_back(std::move(handler)); }
  void set_content(HandlerPtr handler, const Directive& source) override {
    if (content_source_) {
      source.fail(fmt::format(R"("{}" cannot share a location with "{}" at {}: each produces the reply)", source.name,
                              content_source_->name, content_source_->position.text()));
    }
    content_ = std::move(handler);
    content_source_ = &source;
    route_.content_name = source.name;
  }
  void set_default_content(HandlerPtr handler, std::string_view name) override {
    if (content_) return;
    content_ = std::move(handler);
    route_.content_name = name;
  }
  void wrap_content(std::function<HandlerPtr(HandlerPtr)> wrap) override { wraps_.push_back(std::move(wrap)); }
  void set_error_pages(std::shared_ptr<const ErrorPages> pages) override { route_.error_pages = std::move(pages); }
  void add_filter(FilterStage stage, std::shared_ptr<const ReplyFilter> filter) override {
    filters_.emplace(stage, std::move(filter));
  }
  void on_log(std::shared_ptr<const LogHandler> handler) override { route_.log.push_back(std::move(handler)); }
  Router router() const override { return Router{loader_.latest_server()}; }
  void expects_large_bodies(std::uint64_t most_bytes) override {
    if (!block_.inherited("client_max_body_size")) route_.settings.max_body_size = most_bytes;
  }
  void answers_before(AccessStage stage, const Directive& source) override {
    if (is_branch() || (early_answer_ && stage > first_skipped_)) return;
    early_answer_ = &source;
    first_skipped_ = stage;
  }
  void redirect_to_trailing_slash() override { route_.redirects_to_trailing_slash = true; }

  CompiledRoute build(const CompiledRoute& outer) {
    route_.block = &block_;
    route_.settings = read_route_settings(block_, outer.route.settings, loader_);
    early_answer_ = outer.early_answer;
    for (Feature* feature : loader_.features()) {
      const std::size_t arrivals = arrival_.size();
      feature_needs_body_ = false;
      used_.clear();
      feature->compile(*this);
      // This is checked last, because a feature looks a directive up before it compiles the directive's templates.
      for (const Directive* directive : used_) feature_needs_body_ |= loader_.needs_body(*directive);
      route_.needs_body |= feature_needs_body_;
      route_.arrival_needs_body |= feature_needs_body_ && arrival_.size() > arrivals;
    }
    for (const auto& [stage, handler] : arrival_) route_.arrival.push_back(handler);
    if (!alternatives_.empty())
      on_access(std::make_shared<SatisfyAny>(std::move(alternatives_)), AccessStage::authentication);
    route_.access_begin = route_.handlers.size();
    for (const auto& [stage, handler] : access_) {
      if (stage == AccessStage::late_rewrite) route_.late_rewrite = route_.handlers.size();
      route_.handlers.push_back(handler);
      // As in nginx, subrequests run the first stage too.
      if (stage == AccessStage::preaccess) route_.access_begin = route_.handlers.size();
    }
    route_.content_begin = route_.handlers.size();
    route_.handlers.insert(route_.handlers.end(), before_content_.begin(), before_content_.end());
    if (content_) {
      for (const auto& wrap : wraps_) content_ = wrap(content_);
      route_.handlers.push_back(content_);
    }
    for (const auto& [stage, filter] : filters_) {
      route_.filters.push_back(filter);
      if (stage >= FilterStage::transform) route_.body_changers.emplace_back(stage, filter.get());
    }
    warn_of_skipped_guards();
    CompiledRoute compiled{std::move(route_), block_.name == "server" ? early_answer_ : outer.early_answer};
    add_branches(compiled);
    return compiled;
  }

 private:
  bool is_branch() const { return block_.name == "if" || block_.name == "limit_except"; }

  void add_branches(CompiledRoute& location) {
    Route& whole = location.route;
    for (const auto& [block, route] : branches_) {
      *route = compile_route(loader_, *block, location_path_, location).route;
      whole.needs_body |= route->needs_body;
      whole.branches.push_back(route);
    }
    const Directive* limit = block_.find("limit_except");
    if (!limit) return;
    whole.unlimited_methods = read_methods(*limit);
    whole.limited = std::make_shared<Route>(compile_route(loader_, *limit, location_path_, location).route);
  }
  void warn_of_skipped_guards() {
    if (!early_answer_) return;
    for (const auto& [stage, skipped] : guards_) {
      if (stage < first_skipped_) continue;
      loader_.warn(*early_answer_,
                   fmt::format(R"("{}" answers before the access phase, so it skips "{}" at {}; "respond" would not)",
                               early_answer_->name, skipped->name, skipped->position.text()));
    }
  }

  ConfigLoader& loader_;
  const Directive& block_;
  std::optional<std::string_view> location_path_;
  Route route_;
  std::multimap<ArrivalStage, HandlerPtr> arrival_;
  std::multimap<AccessStage, HandlerPtr> access_;
  Route::Handlers alternatives_;
  std::vector<std::pair<const Directive*, std::shared_ptr<Route>>> branches_;
  Route::Handlers before_content_;
  std::multimap<FilterStage, std::shared_ptr<const ReplyFilter>> filters_;
  HandlerPtr content_;
  std::vector<std::function<HandlerPtr(HandlerPtr)>> wraps_;
  const Directive* content_source_ = nullptr;
  const Directive* early_answer_ = nullptr;
  AccessStage first_skipped_ = AccessStage::anonymous;
  std::multimap<AccessStage, const Directive*> guards_;
  std::vector<const Directive*> used_;
  bool feature_needs_body_ = false;
};

}  // namespace

void RouteBuilder::require_named_location(const Argument& name) const {
  const Directive* server = block().enclosing("server");
  if (!server) return;
  std::vector<std::string_view> names;
  for (const Directive* location : server->all("location")) {
    if ((*location)[0] == name.text()) return;
    if ((*location)[0].text().starts_with('@')) names.emplace_back((*location)[0].text());
  }
  name.fail("unknown location \"" + name.shown() + '"' + suggestion(name.text(), names), name.text());
}

Sources checks_in(const Directive& block, const Loader& loader) {
  Sources all = 0;
  for (const Authenticator* feature : loader.providers<Authenticator>()) all |= feature->checks_in(block);
  return all;
}

bool RouteBuilder::flag(std::string_view name, bool otherwise) {
  const Directive* directive = inherited(name);
  return directive ? (*directive)[0].flag() : otherwise;
}

Duration RouteBuilder::duration(std::string_view name, Duration otherwise) {
  const Directive* directive = inherited(name);
  return directive ? (*directive)[0].duration() : otherwise;
}

CompiledRoute compile_route(ConfigLoader& loader, const Directive& block, std::optional<std::string_view> location_path,
                            const CompiledRoute& outer) {
  return Builder{loader, block, location_path}.build(outer);
}

}  // namespace sluice
