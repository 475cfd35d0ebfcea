#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <typeinfo>
#include <vector>

#include "sluice/base/address.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/pipeline/regex.hpp"
#include "sluice/pipeline/template.hpp"
#include "sluice/pipeline/worker.hpp"

namespace sluice {

class Feature;
class LogOutput;
class Metrics;
struct TempFolder;

// What a feature may use while a configuration loads. It does not outlive the load.
class Loader {
 public:
  virtual ~Loader() = default;

  // Returns an empty block if the configuration has no http block.
  virtual const Directive& http() const = 0;
  // Finds every directive of this name at any depth, in the file's order.
  virtual Directives everywhere(std::string_view name) const = 0;
  virtual const std::filesystem::path& prefix() const = 0;
  virtual bool runs_as_daemon() const = 0;
  virtual std::size_t workers() const = 0;
  virtual void warn(const Directive& directive, std::string_view message) = 0;

  // The combined sources of all variables in the directive's `name=value` words.
  Sources sources_in(const Directive& directive);

  std::filesystem::path path(const Argument& argument) const { return prefix() / argument.text(); }
  // Resolves the path of an input file such as a certificate. It looks in the prefix, and then beside the main file as
  // nginx does.
  virtual std::filesystem::path input_path(const Argument& argument) const = 0;
  // Reads an input file, and strips any byte order mark.
  std::string read_file(const Argument& argument, std::size_t most_bytes) const;
  HostPort server_address(const Argument& argument, std::uint16_t default_port) const;

  virtual Template compile(const Argument& text) = 0;
  // Compiles a template for one of Sluice's own directives. Its variables are read as a backend would read them, and
  // may throw BadInput. A variable that is empty without one of the `missing` sources is an error.
  virtual Template compile_exact(const Argument& text, Sources missing = source::reply) = 0;
  // Fails if a compiled template has a variable that is empty without one of the `missing` sources. In a location that
  // only an internal redirect or a subrequest leads to, any source may have acted already.
  virtual void require_values(const Template& text, Sources missing, const Directive& reader) const = 0;
  // Compiles a pattern. Call this from Feature::define() if templates are to see the pattern's named groups.
  virtual Regex regex(const Argument& pattern, bool ignore_case) = 0;
  // Compiles "~PATTERN" or "~*PATTERN". The result is absent for any other word.
  std::optional<Regex> marked_regex(const Argument& word);
  // Defines "$name" as a variable that can be assigned.
  virtual const Variable& define_variable(const Argument& name) = 0;

  // Defines a variable that `compute` evaluates on its first read in a request. Fails if the variable already has a
  // definition. If it needs the body, mark it before any template that uses it is compiled.
  virtual Variable& define_computed_variable(const Argument& name, VariableReader compute) = 0;

  // These record where a defined variable's value comes from. Call them before Feature::compile(). add_sources()
  // returns whether anything changed. derive() adds those sources in `kept` that the text has, now or later.
  virtual bool add_sources(const Variable& variable, Sources sources) = 0;
  virtual void derive(const Variable& variable, const Template& text, Sources kept) = 0;
  // Records that only these sources give the variable a value.
  virtual void set_empty_without(const Variable& variable, Sources sources) = 0;
  // Finds a variable whose name is known only at request time. Any thread may call it while the configuration lasts.
  using VariableFinder = std::function<std::optional<Variable>(std::string_view name)>;
  virtual VariableFinder variable_finder() const = 0;

  virtual Metrics& metrics() = 0;
  // Returns the log for a path, "stdout", "stderr" or "syslog:…". A file is opened when the configuration starts.
  virtual std::shared_ptr<LogOutput> log_output(const Argument& path) = 0;

  // The folder is made when the configuration starts. A null path stands for the system's own.
  virtual std::shared_ptr<const TempFolder> temp_folder(const Argument* path) = 0;

  // Returns one object for the whole process. A reload that asks for the same type and key gets the same object, so the
  // key must spell out every setting that the object keeps, and the object must not point into the configuration.
  template <class T, class Make>
  std::shared_ptr<T> shared(const std::string& key, Make make) {
    return std::static_pointer_cast<T>(find_or_make(typeid(T).name() + (' ' + key), make));
  }
  // Works like shared(), but makes one object for each worker. `make` runs later on the worker's thread, which also
  // destroys the object.
  template <class T, class Make>
  PerWorker<T> per_worker(const std::string& key, Make make) {
    const auto erased = [make](Worker& worker) -> std::shared_ptr<void> { return std::shared_ptr<T>{make(worker)}; };
    return {reserve_slot(typeid(T).name() + (' ' + key), erased)};
  }

  // The features that have an interface as a base, which is how features work together without naming each other.
  template <class Interface, class Source = Feature>
  std::vector<Interface*> providers() const {
    std::vector<Interface*> found;
    for (Source* feature : features()) {
      if (auto* provider = dynamic_cast<Interface*>(feature)) found.push_back(provider);
    }
    return found;
  }

 private:
  virtual std::vector<Feature*> features() const = 0;
  virtual std::shared_ptr<void> find_or_make(const std::string& key,
                                             const std::function<std::shared_ptr<void>()>& make) = 0;
  virtual std::size_t reserve_slot(const std::string& key, std::function<std::shared_ptr<void>(Worker&)> make) = 0;
};

}  // namespace sluice
