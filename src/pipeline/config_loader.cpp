#include "pipeline/config_loader.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "sluice/base/files.hpp"
#include "sluice/net/syslog.hpp"

namespace sluice {
namespace {

constexpr std::uint64_t default_temp_files_max_size = std::uint64_t{8} << 30;

std::string_view giver_of(Sources sources) {
  if (sources & source::reply) return "the request has been answered";
  if (sources & source::decision) return "rate limits and sales have decided";
  if (sources & source::password) return R"("auth_basic" has run in a location)";
  if (sources & source::token) return R"("auth_jwt" has run in a location)";
  return sources & source::api_key ? R"("auth_key" or "auth_consumer" has run in a location)"
                                   : R"("auth_request" has run in a location)";
}

}  // namespace

std::optional<Regex> Loader::marked_regex(const Argument& word) {
  if (!word.text().starts_with('~')) return std::nullopt;
  const bool ignores_case = word.text().starts_with("~*");
  return regex(word.slice(ignores_case ? 2 : 1), ignores_case);
}

Sources Loader::sources_in(const Directive& directive) {
  Sources all = 0;
  for (const Argument& word : directive.args) {
    if (word.text().find('=') != std::string::npos) all |= compile(word).sources();
  }
  return all;
}

std::string Loader::read_file(const Argument& argument, std::size_t most_bytes) const {
  try {
    return read_text_file(input_path(argument), most_bytes);
  } catch (const std::system_error& error) {
    argument.fail(fmt::format("cannot read \"{}\": {}", argument.shown(), error.code().message()));
  }
}

HostPort Loader::server_address(const Argument& argument, std::uint16_t default_port) const {
  std::optional<HostPort> server = HostPort::parse(argument.text(), default_port);
  if (!server) argument.fail_expecting("an address such as 127.0.0.1:8080, [::1]:8080, name:8080 or unix:PATH");
  if (!server->path.empty()) server->path = prefix() / server->path;
  return *server;
}

ConfigLoader::ConfigLoader(const ConfigSource& source, Configuration& configuration, ProcessState& process)
    : source_(source), configuration_(configuration), process_(process) {
  std::erase_if(process_.shared, [](const auto& entry) { return entry.second.expired(); });
}

void ConfigLoader::directive(DirectiveRule rule) {
  if (rule.makes_reply) content_names_.push_back(rule.name);
  grammar_.add(std::move(rule));
}

bool ConfigLoader::has_content(const Directive& block) const {
  return std::ranges::any_of(content_names_, [&block](std::string_view name) { return block.find(name); });
}

void ConfigLoader::read(SkippedDirectives& skipped) {
  configuration_.tree = read_config(source_, grammar_, &skipped);
  Directive& root = *configuration_.tree.root;
  if (!root.find("http")) root.add_child("http", {});
  index(root);
}

void ConfigLoader::index(const Directive& block) {
  for (const auto& child : block.children) {
    by_name_[child->name].push_back(child.get());
    index(*child);
  }
}

bool ConfigLoader::any_needs_body(const Directive& block, std::string_view name) const {
  return lists_that_need_body_.contains({&block, name});
}

std::vector<Feature*> ConfigLoader::features() const {
  std::vector<Feature*> features;
  features.reserve(configuration_.features.size());
  for (const auto& feature : configuration_.features) features.push_back(feature.get());
  return features;
}

void ConfigLoader::variable(std::string_view name, Variable variable) {
  configuration_.variables.add(name, std::move(variable));
}

void ConfigLoader::variable_family(std::string_view prefix, std::function<Variable(std::string_view)> make) {
  configuration_.variables.add_family(prefix, std::move(make));
}

const Directive& ConfigLoader::http() const { return *configuration_.tree.root->find("http"); }

Directives ConfigLoader::everywhere(std::string_view name) const {
  const auto place = by_name_.find(name);
  return place == by_name_.end() ? Directives{} : place->second;
}

std::filesystem::path ConfigLoader::input_path(const Argument& argument) const {
  std::error_code reported_when_read;
  const std::filesystem::path beside = (source_.prefix / source_.file).parent_path() / argument.text();
  const bool in_prefix = std::filesystem::exists(path(argument), reported_when_read);
  return in_prefix ? path(argument) : beside;
}

bool ConfigLoader::runs_as_daemon() const {
  const Directive* daemon = configuration_.tree.root->find("daemon");
  return daemon && (*daemon)[0].flag();
}

void ConfigLoader::warn(const Directive& directive, std::string_view message) {
  std::string warning = fmt::format("{}: {}", directive.position.text(), message);
  if (warned_.insert(warning).second) configuration_.warnings.push_back(std::move(warning));
}

Template ConfigLoader::compile(const Argument& text) {
  Template compiled = configuration_.variables.compile(text);
  const auto reads_body = [](const Template::Part& part) { return part.variable && part.variable->needs_body; };
  if (std::ranges::any_of(compiled.parts(), reads_body)) {
    need_body_.insert(&text.directive());
    lists_that_need_body_.emplace(text.directive().parent, text.directive().name);
  }
  return compiled;
}

Template ConfigLoader::compile_exact(const Argument& text, Sources missing) {
  const Template compiled = compile(text);
  require_values(compiled, missing, text.directive());
  return configuration_.variables.made_exact(compiled);
}

bool ConfigLoader::is_reached_internally(const Directive& block) const {
  const Directive* location = block.enclosing("location");
  if (!location) return false;
  const std::string& path = location->args.back().text();
  const auto leads_here = [&path](const Directive* page) { return page->args.back().text().starts_with(path); };
  return path.starts_with('@') || location->inherited("internal") ||
         (path != "/" && std::ranges::any_of(everywhere("error_page"), leads_here));
}

void ConfigLoader::require_values(const Template& text, Sources missing, const Directive& reader) const {
  for (const Template::Part& part : text.parts()) {
    Sources lacking = part.variable ? part.variable->empty_without & missing : 0;
    // A server's own directives run again after an X-Accel-Redirect, when the upstream has answered.
    if (lacking != 0 && part.variable->name.starts_with("upstream_http_x_accel_") && reader.enclosing("server") &&
        !reader.enclosing("location"))
      lacking = 0;
    if (lacking == 0 || is_reached_internally(reader)) continue;
    reader.fail(fmt::format(R"("{}" reads "${}" too early: it has no value until {})", reader.name, part.variable->name,
                            giver_of(lacking)));
  }
}

bool ConfigLoader::add_sources(const Variable& variable, Sources sources) {
  return configuration_.variables.add_sources(variable, sources, 0);
}

void ConfigLoader::derive(const Variable& variable, const Template& text, Sources kept) {
  configuration_.variables.derive(variable, text, kept);
}

void ConfigLoader::set_empty_without(const Variable& variable, Sources sources) {
  configuration_.variables.add_sources(variable, sources, sources);
}

Regex ConfigLoader::regex(const Argument& pattern, bool ignore_case) {
  const Regex::DefineVariable define = [&](std::string_view name) -> const Variable& {
    return configuration_.variables.define(name, pattern);
  };
  return regexes_.try_emplace({pattern.text(), ignore_case}, pattern, ignore_case, define).first->second;
}

const Variable& ConfigLoader::define_variable(const Argument& name) {
  if (!name.text().starts_with('$')) name.fail_expecting("a variable such as $name");
  return configuration_.variables.define(std::string_view{name.text()}.substr(1), name);
}

Variable& ConfigLoader::define_computed_variable(const Argument& name, VariableReader compute) {
  define_variable(name);
  return configuration_.variables.define_computed(std::string_view{name.text()}.substr(1), name, std::move(compute));
}

Loader::VariableFinder ConfigLoader::variable_finder() const {
  return [&variables = configuration_.variables](std::string_view name) { return variables.copy_of(name); };
}

std::shared_ptr<LogOutput> ConfigLoader::log_output(const Argument& path) {
  if (path.text().starts_with("syslog:")) {
    return shared<Syslog>(
        path.text(), [&] { return std::make_shared<Syslog>(path, prefix(), metrics().series(dropped_log_lines)); });
  }
  if (path.text().empty() || path.text().starts_with("memory:"))
    path.fail_expecting("a file, stdout, stderr or syslog:server=ADDRESS");
  // Opening /dev/stdout fails where it is a socket, as it is under systemd.
  std::filesystem::path target = this->path(path);
  if (path == "stdout" || path == "/dev/stdout") target = "stdout";
  if (path == "stderr" || path == "/dev/stderr") target = "stderr";
  auto file = shared<LogFile>(target.lexically_normal().string(), [&] {
    return std::make_shared<LogFile>(target, path.shown(), metrics().series(dropped_log_lines));
  });
  if (log_files_.insert(file.get()).second) configuration_.log_files.push_back(file);
  return file;
}

std::shared_ptr<const TempFolder> ConfigLoader::temp_folder(const Argument* path) {
  // /tmp is often held in memory, where a temporary file would save no memory.
  const char* system_folder = std::getenv("TMPDIR");
  const std::filesystem::path folder = path ? this->path(*path) : system_folder ? system_folder : "/var/tmp";
  if (path) configuration_.temp_folders.insert(folder);
  const Argument* size = http().value("temp_files_max_size");
  const std::uint64_t max_bytes = size ? size->size() : default_temp_files_max_size;
  using Count = std::atomic<std::uint64_t>;
  return shared<TempFolder>(fmt::format("{} {}", max_bytes, folder.string()), [&] {
    const auto in_use = shared<Count>("temporary files", [] { return std::make_shared<Count>(); });
    return std::make_shared<TempFolder>(TempFolder{folder, max_bytes, in_use});
  });
}

std::shared_ptr<void> ConfigLoader::find_or_make(const std::string& key,
                                                 const std::function<std::shared_ptr<void>()>& make) {
  std::shared_ptr<void> object = process_.shared[key].lock();
  if (!object) process_.shared[key] = object = make();
  return object;
}

std::size_t ConfigLoader::reserve_slot(const std::string& key, std::function<std::shared_ptr<void>(Worker&)> make) {
  const auto [place, is_new] = slots_.try_emplace(key, configuration_.per_worker.size());
  if (is_new) configuration_.per_worker.push_back({key, std::move(make)});
  return place->second;
}

}  // namespace sluice
