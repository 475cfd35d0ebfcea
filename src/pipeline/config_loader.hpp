#pragma once

#include <map>
#include <set>

#include "pipeline/configuration.hpp"

namespace sluice {

// The Registry and Loader that features are given. It fills in one Configuration.
class ConfigLoader final : public Registry, public Loader {
 public:
  ConfigLoader(const ConfigSource& source, Configuration& configuration, ProcessState& process);

  // Reads the files against the directives declared so far.
  void read(SkippedDirectives& skipped);

  const VirtualServer& latest_server() const { return *configuration_.servers.back(); }
  bool needs_body(const Directive& directive) const { return need_body_.contains(&directive); }
  bool any_needs_body(const Directive& block, std::string_view name) const;
  std::vector<Feature*> features() const override;

  bool has_content(const Directive& block) const;

  void directive(DirectiveRule rule) override;

  void variable(std::string_view name, Variable variable) override;
  void variable_family(std::string_view prefix, std::function<Variable(std::string_view)> make) override;

  const Directive& http() const override;
  Directives everywhere(std::string_view name) const override;
  const std::filesystem::path& prefix() const override { return source_.prefix; }
  std::filesystem::path input_path(const Argument& argument) const override;
  bool runs_as_daemon() const override;
  std::size_t workers() const override { return configuration_.process.workers; }
  void warn(const Directive& directive, std::string_view message) override;
  Template compile(const Argument& text) override;
  Template compile_exact(const Argument& text, Sources missing) override;
  void require_values(const Template& text, Sources missing, const Directive& reader) const override;
  bool add_sources(const Variable& variable, Sources sources) override;
  void derive(const Variable& variable, const Template& text, Sources kept) override;
  void set_empty_without(const Variable& variable, Sources sources) override;
  Regex regex(const Argument& pattern, bool ignore_case) override;
  const Variable& define_variable(const Argument& name) override;
  Variable& define_computed_variable(const Argument& name, VariableReader compute) override;
  VariableFinder variable_finder() const override;
  Metrics& metrics() override { return process_.metrics; }
  std::shared_ptr<LogOutput> log_output(const Argument& path) override;
  std::shared_ptr<const TempFolder> temp_folder(const Argument* path) override;

 private:
  std::shared_ptr<void> find_or_make(const std::string& key,
                                     const std::function<std::shared_ptr<void>()>& make) override;
  std::size_t reserve_slot(const std::string& key, std::function<std::shared_ptr<void>(Worker&)> make) override;
  void index(const Directive& block);
  bool is_reached_internally(const Directive& block) const;

  const ConfigSource& source_;
  Configuration& configuration_;
  ProcessState& process_;
  Grammar grammar_;
  std::vector<std::string_view> content_names_;
  std::map<std::string_view, std::vector<const Directive*>> by_name_;
  std::set<const Directive*> need_body_;
  std::set<std::pair<const Directive*, std::string_view>> lists_that_need_body_;
  std::map<std::pair<std::string, bool>, Regex> regexes_;
  std::set<std::string> warned_;
  std::set<const LogFile*> log_files_;
  StringMap<std::size_t> slots_;
};

}  // namespace sluice
