#include "features/map/table.hpp"
#include "sluice/http/host_table.hpp"

namespace sluice::features::map {
namespace {

// A `map` block. As in nginx, a lookup tries exact keys and host wildcards, then regexes in order, then the default.
class Map final : public Table {
 public:
  Map(const Directive& block, Loader& loader) {
    for (const Directive* entry : block.all("entry")) {
      const Argument& key = (*entry)[0];
      if (entry->args.size() == 1 && (key == "hostnames" || key == "volatile")) {
        has_host_names_ = has_host_names_ || key == "hostnames";
      } else if (entry->args.size() != 2) {
        entry->fail(R"(a line of "map" takes a key and a value; is a ";" missing?)");
      } else {
        add(key, loader.compile((*entry)[1]), loader);
      }
    }
  }

  const Template* find(std::string_view source, Exchange& exchange) const override {
    if (has_host_names_ && source.ends_with('.')) source.remove_suffix(1);
    if (const Template* found = texts_.find(lower_case(source))) return found;
    for (const auto& [pattern, result] : patterns_) {
      if (!source.empty() && pattern.match(source, exchange)) return &result;
    }
    return default_ ? &*default_ : nullptr;
  }

  std::vector<const Template*> results() const override {
    std::vector<const Template*> all = texts_.values();
    for (const auto& entry : patterns_) all.push_back(&entry.second);
    if (default_) all.push_back(&*default_);
    return all;
  }

 private:
  void add(const Argument& key, const Template& result, Loader& loader) {
    if (std::optional<Regex> pattern = loader.marked_regex(key)) {
      patterns_.emplace_back(std::move(*pattern), result);
      return;
    }
    if (key == "default") {
      if (std::exchange(default_, result)) key.fail(R"(duplicate "default" in "map")");
      return;
    }
    const std::string text = lower_case(key.text()).substr(key.text().starts_with('\\') ? 1 : 0);
    const auto refuse = [&key](const Template& /*first*/) {
      key.fail("duplicate key \"" + key.shown() + R"(" in "map")");
    };
    if (has_host_names_) return texts_.add(text, result, refuse);
    if (!texts_.add_exact(text, result)) refuse(result);
  }

  bool has_host_names_ = false;
  HostTable<Template> texts_;
  std::vector<std::pair<Regex, Template>> patterns_;
  std::optional<Template> default_;
};

}  // namespace

void define_map_groups(const Directive& block, Loader& loader) {
  for (const Directive* entry : block.all("entry")) loader.marked_regex((*entry)[0]);
}

std::unique_ptr<Table> read_map(const Directive& block, Loader& loader) { return std::make_unique<Map>(block, loader); }

}  // namespace sluice::features::map
