#include "sluice/upstream/settings.hpp"

#include <set>

#include "sluice/base/text.hpp"

namespace sluice::upstream {
namespace {

constexpr std::uint64_t largest_buffer = 1024 * 1024 * 1024;

std::shared_ptr<FieldNames> read_names(Directives directives) {
  auto names = std::make_shared<FieldNames>();
  for (const Directive* directive : directives) names->push_back((*directive)[0].field_name());
  return names;
}

NextUpstream read_next_upstream(RouteBuilder& route, std::string_view prefix) {
  NextUpstream next;
  if (const std::vector<Argument> cases = route.block().inherited_words(directive_name(prefix, "next_upstream"));
      !cases.empty()) {
    const auto has = [&cases](std::string_view name) {
      return std::ranges::any_of(cases, [name](const Argument& word) { return word == name; });
    };
    next = {has("error"), has("timeout"), has("invalid_header")};
    for (const Argument& word : cases) {
      word.one_of({"error", "timeout", "invalid_header", "non_idempotent", "off", "http_500", "http_502", "http_503",
                   "http_504", "http_403", "http_404", "http_429"});
      if (word.text().starts_with("http_")) next.on_statuses.push_back(static_cast<int>(word.slice(5).integer(0, 999)));
    }
    if (has("off")) next = {false, false};
    next.repeats_any_method = has("non_idempotent");
  }
  if (const Directive* tries = route.inherited(directive_name(prefix, "next_upstream_tries")))
    next.most_tries = (*tries)[0].integer(0, 1'000'000);
  next.time_limit = route.duration(directive_name(prefix, "next_upstream_timeout"), next.time_limit);
  return next;
}

void read_local_address(const Directive* bind, Loader& loader, Settings& settings) {
  if (!bind || (*bind)[0] == "off") return;
  if (settings.local_address.emplace(loader.compile((*bind)[0])).constant() && !parse_endpoint((*bind)[0].text()))
    (*bind)[0].fail_expecting("an IP address, or off");
  settings.is_transparent = bind->args.size() > 1 && (*bind)[1].one_of({"transparent"}) == 0;
}

std::uint64_t buffer_size(const Argument& size) {
  if (size.size() > largest_buffer) size.fail_expecting("a size of at most 1g");
  return size.size();
}

void read_buffering(RouteBuilder& route, std::string_view prefix, Settings& settings) {
  const auto value = [&](std::string_view rest) { return route.block().inherited_value(directive_name(prefix, rest)); };
  settings.buffers_request = route.flag(directive_name(prefix, "request_buffering"), true);
  settings.buffers_reply = route.flag(directive_name(prefix, "buffering"), true);
  if (const Directive* buffers = route.inherited(directive_name(prefix, "buffers")))
    settings.buffering.memory_bytes = (*buffers)[0].integer(1, 1'000'000) * buffer_size((*buffers)[1]);
  if (const Argument* size = value("buffer_size"))
    settings.limits.largest_head = std::max(settings.limits.largest_head, buffer_size(*size));
  if (const Argument* size = value("max_temp_file_size")) settings.buffering.file_bytes = size->size();
  settings.buffering.folder = route.loader().temp_folder(value("temp_path"));
  // These only divide nginx's own buffers, so they are checked and have no effect.
  for (const char* rest : {"busy_buffers_size", "temp_file_write_size"}) {
    if (const Argument* size = value(rest)) buffer_size(*size);
  }
}

}  // namespace

std::string_view directive_name(std::string_view prefix, std::string_view rest) {
  static std::set<std::string> names;
  return *names.insert(std::string{prefix}.append(rest)).first;
}

bool lists(const FieldNames& names, std::string_view name) {
  return std::ranges::any_of(names, [name](const std::string& listed) { return equals_ignoring_case(listed, name); });
}

bool Settings::hides(std::string_view field_name) const {
  const auto is = [field_name](std::string_view name) { return equals_ignoring_case(field_name, name); };
  const bool by_default = starts_with_ignoring_case(field_name, "X-Accel-") ||
                          (family == Family::cgi ? is("Status") : is("Date") || is("Server") || is("X-Pad"));
  return (by_default || (hidden && lists(*hidden, field_name))) && !(passed && lists(*passed, field_name));
}

SettingsReader::SettingsReader(std::string_view prefix, Family family)
    : prefix_(prefix),
      family_(family),
      hidden_{directive_name(prefix, "hide_header")},
      passed_{directive_name(prefix, "pass_header")} {}

void SettingsReader::declare(Registry& registry) const {
  for (const char* rest : {"connect_timeout", "send_timeout", "read_timeout", "intercept_errors", "next_upstream_tries",
                           "next_upstream_timeout", "buffer_size", "socket_keepalive"})
    registry.setting(directive_name(prefix_, rest));
  for (const char* rest : {"ignore_headers", "next_upstream"})
    registry.directive({directive_name(prefix_, rest), any_http_level, 1, DirectiveRule::many, true});
  registry.directive({directive_name(prefix_, "bind"), any_http_level, 1, 2});
  for (const char* rest : {"hide_header", "pass_header"})
    registry.directive({.name = directive_name(prefix_, rest), .in = any_http_level, .repeats = true});
  if (family_ == Family::grpc) return;
  for (const char* rest :
       {"pass_request_body", "pass_request_headers", "ignore_client_abort", "buffering", "request_buffering",
        "busy_buffers_size", "max_temp_file_size", "temp_file_write_size", "limit_rate", "force_ranges", "send_lowat"})
    registry.setting(directive_name(prefix_, rest));
  registry.directive({directive_name(prefix_, "buffers"), any_http_level, 2, 2});
  registry.directive({directive_name(prefix_, "temp_path"), any_http_level, 1, 4});
}

bool SettingsReader::is_worth_reading(const RouteBuilder& route) const {
  const auto has_one = [this](const Directive& block) {
    const auto first = block.children_by_name.lower_bound(prefix_);
    return first != block.children_by_name.end() && first->first.starts_with(prefix_);
  };
  return has_one(route.block()) || has_one(route.content_block());
}

Settings SettingsReader::read(RouteBuilder& route) {
  const auto name = [this](std::string_view rest) { return directive_name(prefix_, rest); };
  Settings settings{.family = family_};
  settings.uses_tcp_keepalive = route.flag(name("socket_keepalive"), false);
  settings.connect_timeout = route.duration(name("connect_timeout"), settings.connect_timeout);
  settings.limits.send_timeout = route.duration(name("send_timeout"), settings.limits.send_timeout);
  settings.limits.read_timeout = route.duration(name("read_timeout"), settings.limits.read_timeout);
  settings.passes_body = route.flag(name("pass_request_body"), true);
  settings.passes_headers = route.flag(name("pass_request_headers"), true);
  settings.ignores_client_abort = route.flag(name("ignore_client_abort"), false);
  settings.intercepts_errors = route.flag(name("intercept_errors"), false);
  FieldNames ignored;
  for (const Argument& word : route.block().inherited_words(name("ignore_headers"))) ignored.push_back(word.text());
  settings.obeys_accel_redirect = !lists(ignored, "X-Accel-Redirect");
  settings.obeys_accel_buffering = !lists(ignored, "X-Accel-Buffering");
  settings.obeys_accel_limit_rate = !lists(ignored, "X-Accel-Limit-Rate");
  settings.forces_ranges = route.flag(name("force_ranges"), false);
  if (const Directive* rate = route.inherited(name("limit_rate"));
      rate && settings.read_rate.emplace(route.loader().compile((*rate)[0])).constant())
    (*rate)[0].size();
  read_local_address(route.inherited(name("bind")), route.loader(), settings);
  read_buffering(route, prefix_, settings);
  // Either side of a gRPC call may wait for the other's next message, and its result is in the trailers.
  if (family_ == Family::grpc) {
    settings.buffers_request = settings.buffers_reply = settings.obeys_accel_buffering = false;
    settings.passes_trailers = true;
  }
  settings.next = read_next_upstream(route, prefix_);
  settings.hidden = hidden_.of(route, read_names);
  settings.passed = passed_.of(route, read_names);
  settings.early_hints = early_hints_.of(route, [&route](Directives listed) {
    auto conditions = std::make_shared<std::vector<Template>>();
    for (const Directive* directive : listed) {
      for (const Argument& word : directive->args) conditions->push_back(route.loader().compile(word));
    }
    return conditions;
  });
  return settings;
}

}  // namespace sluice::upstream
