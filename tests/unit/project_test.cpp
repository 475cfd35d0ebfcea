// Rules about the source and the manual that no compiler checks.

#include <regex>
#include <set>

#include <gmock/gmock.h>

#include "feature_table.hpp"
#include "pipeline/core_settings.hpp"
#include "sluice/files.hpp"

namespace sluice {
namespace {

namespace fs = std::filesystem;

const fs::path root = SLUICE_SOURCE_DIR;

std::string text_of(const fs::path& file) { return read_text_file(file, 1 << 24); }

// "net", "sluice" or "features/NAME"; empty at the top.
std::string part_of(const fs::path& path) {
  if (!path.has_parent_path()) return "";
  return *path.begin() == "features" ? "features/" + std::next(path.begin())->string() : path.begin()->string();
}

TEST(Project, IncludesPointOneWay) {
  const std::map<std::string, std::set<std::string>> below{{"net", {"base"}},
                                                           {"redis", {"base", "net"}},
                                                           {"pipeline", {"config", "http", "net"}},
                                                           {"server", {"base", "http", "net", "pipeline"}}};
  const std::regex include{R"re(#include "([^"]+)")re"};
  int checked = 0;
  for (const fs::path& top : {root / "src", root / "include"}) {
    for (const auto& entry : fs::recursive_directory_iterator{top}) {
      const std::string own = part_of(entry.path().lexically_relative(top));
      if (own.empty() || !entry.path().string().ends_with("pp")) continue;
      const std::string text = text_of(entry);
      for (std::sregex_iterator found{text.begin(), text.end(), include}, end; found != end; ++found, ++checked) {
        const std::string other = part_of((*found)[1].str());
        EXPECT_TRUE(other == own || other == "sluice" || (below.contains(own) && below.at(own).contains(other)))
            << entry.path() << " includes " << (*found)[1];
      }
    }
  }
  EXPECT_GT(checked, 500);
}

struct Names final : Registry {
  void directive(DirectiveRule rule) override { all.emplace_back(rule.name); }
  void variable(std::string_view name, Variable /*variable*/) override { all.push_back('$' + std::string{name}); }
  void variable_family(std::string_view prefix, std::function<Variable(std::string_view)> /*make*/) override {
    all.push_back('$' + std::string{prefix});
  }

  std::vector<std::string> all;
};

TEST(Project, EveryDirectiveAndVariableIsInTheManual) {
  std::string manual;
  for (const auto& entry : fs::directory_iterator{root / "docs"}) {
    if (entry.path().extension() == ".md") manual += text_of(entry);
  }
  Names names;
  declare_core_directives(names);
  for (const FeatureFactory make : features::table) make()->declare(names);
  ASSERT_GT(names.all.size(), 250U);
  for (const std::string& name : names.all) {
    // The manual names each Lua handler once, for its three forms.
    const std::string stem = std::regex_replace(name, std::regex{"(_by_lua)_(block|file)$"}, "$1");
    const auto has = [&](const char* after) { return manual.find('`' + stem + after) != std::string::npos; };
    EXPECT_TRUE(has(" ") || has("`") || has("NAME") || has("FIELD")) << name;
  }
}

}  // namespace
}  // namespace sluice
