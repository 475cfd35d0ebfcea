#include <algorithm>

#include "features/map/table.hpp"

namespace sluice::features::map {
namespace {

constexpr auto npos = std::string_view::npos;

std::optional<Regex> pattern_in(const Argument& key, Loader& loader) {
  if (!key.text().starts_with('~')) return std::nullopt;
  const bool ignores_case = key.text().starts_with("~*");
  return loader.regex(key.slice(ignores_case ? 2 : 1), ignores_case);
}

// In nginx's order: the text, the longest "*.name", the longest "name.*", the first pattern, the default.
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
    const std::string lowered = lower_case(source);
    const Template* found = lookup(exact_, lowered);
    if (!found && has_host_names_) found = by_wildcard(lowered);
    if (found) return found;
    for (const auto& [pattern, result] : patterns_) {
      if (!source.empty() && pattern.match(source, exchange)) return &result;
    }
    return default_ ? &*default_ : nullptr;
  }

  std::vector<const Template*> results() const override {
    std::vector<const Template*> all;
    for (const auto* table : {&exact_, &suffixes_, &prefixes_}) {
      for (const auto& entry : *table) all.push_back(&entry.second);
    }
    for (const auto& entry : patterns_) all.push_back(&entry.second);
    if (default_) all.push_back(&*default_);
    return all;
  }

 private:
  static const Template* lookup(const StringMap<Template>& table, std::string_view key) {
    const auto place = table.find(key);
    return place == table.end() ? nullptr : &place->second;
  }

  const Template* by_wildcard(std::string_view host) const {
    constexpr std::size_t longest_name = 255;
    if (host.size() > longest_name) return nullptr;
    for (std::size_t dot = host.find('.'); dot != npos; dot = host.find('.', dot + 1)) {
      if (const Template* found = lookup(suffixes_, host.substr(dot))) return found;
    }
    for (std::size_t dot = host.rfind('.'); dot != npos && dot > 0; dot = host.rfind('.', dot - 1)) {
      if (const Template* found = lookup(prefixes_, host.substr(0, dot + 1))) return found;
    }
    return nullptr;
  }

  void add(const Argument& key, const Template& result, Loader& loader) {
    const auto claim = [&](StringMap<Template>& table, const std::string& text) {
      if (!table.emplace(text, result).second) key.fail("duplicate key \"" + key.shown() + R"(" in "map")");
    };
    if (std::optional<Regex> pattern = pattern_in(key, loader)) {
      patterns_.emplace_back(std::move(*pattern), result);
      return;
    }
    if (key == "default") {
      if (std::exchange(default_, result)) key.fail(R"(duplicate "default" in "map")");
      return;
    }
    const std::string text = lower_case(key.text()).substr(key.text().starts_with('\\') ? 1 : 0);
    if (!has_host_names_) return claim(exact_, text);
    if (text.starts_with("*.")) return claim(suffixes_, text.substr(1));
    if (text.ends_with(".*")) return claim(prefixes_, text.substr(0, text.size() - 1));
    if (text.starts_with('.')) claim(suffixes_, text);
    claim(exact_, text.substr(text.starts_with('.') ? 1 : 0));
  }

  bool has_host_names_ = false;
  StringMap<Template> exact_;
  StringMap<Template> suffixes_;
  StringMap<Template> prefixes_;
  std::vector<std::pair<Regex, Template>> patterns_;
  std::optional<Template> default_;
};

}  // namespace

void define_map_groups(const Directive& block, Loader& loader) {
  for (const Directive* entry : block.all("entry")) pattern_in((*entry)[0], loader);
}

std::unique_ptr<Table> read_map(const Directive& block, Loader& loader) { return std::make_unique<Map>(block, loader); }

}  // namespace sluice::features::map
