// The manual covers the product, and holds together.

#include <regex>
#include <set>

#include <gmock/gmock.h>

#include "feature_table.hpp"
#include "pipeline/core_settings.hpp"
#include "sluice/base/files.hpp"

namespace sluice {
namespace {

namespace fs = std::filesystem;

const fs::path docs = fs::path{SLUICE_SOURCE_DIR} / "docs";

std::string text_of(const fs::path& file) { return read_text_file(file, 1 << 24); }

std::vector<fs::path> pages() {
  std::vector<fs::path> found{docs / "../README.md", docs / "../CONTRIBUTING.md", docs / "../SECURITY.md"};
  for (const auto& entry : fs::directory_iterator{docs}) {
    if (entry.path().extension() == ".md") found.push_back(entry);
  }
  return found;
}

// The first group of each match.
std::vector<std::string> all_in(const std::string& text, const char* pattern) {
  const std::regex regex{pattern, std::regex::multiline};
  return {std::sregex_token_iterator{text.begin(), text.end(), regex, 1}, std::sregex_token_iterator{}};
}

// What opens a span of code in a row's first cell, or anywhere in a table that lists names by group.
std::set<std::string> entries_of(const fs::path& page) {
  std::set<std::string> names;
  bool is_by_group = false;
  const std::string text = text_of(page);
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = take_until(rest, '\n');
    is_by_group = line.starts_with("| Group |") || (is_by_group && line.starts_with('|'));
    if (!line.starts_with("| ")) continue;
    for (const std::string& name :
         all_in(std::string{line.substr(0, is_by_group ? line.size() : line.find(" | "))}, R"(`(\$?[a-z0-9_]+))"))
      names.insert(name);
  }
  return names;
}

struct Names final : Registry {
  void directive(DirectiveRule rule) override { all.emplace_back(rule.name); }

  void variable(std::string_view name, Variable /*variable*/) override { all.push_back('$' + std::string{name}); }
  void variable_family(std::string_view prefix, std::function<Variable(std::string_view)> /*make*/) override {
    all.push_back('$' + std::string{prefix});
  }

  std::vector<std::string> all;
};

TEST(Manual, EveryDirectiveAndVariableHasAnEntry) {
  std::set<std::string> entries;
  for (const fs::path& page : pages()) entries.merge(entries_of(page));
  const std::set<std::string> variables = entries_of(docs / "variables.md");
  Names names;
  declare_core_directives(names);
  for (const FeatureFactory make : features::table) make()->declare(names);
  ASSERT_GT(names.all.size(), 250U);
  for (const std::string& name : names.all) {
    // The manual names each Lua handler once, for its three forms.
    const std::string stem = std::regex_replace(name, std::regex{"(_by_lua)_(block|file)$"}, "$1");
    // It describes a directive that every kind of backend has under `proxy_`.
    const std::string twin = std::regex_replace(name, std::regex{"^(fastcgi|uwsgi|grpc)_"}, "proxy_");
    EXPECT_TRUE(name.starts_with('$') ? variables.contains(name) : entries.contains(stem) || entries.contains(twin))
        << name;
  }
}

TEST(Manual, AFeaturesPageShowsAnExampleBeforeItsSections) {
  for (const std::string page : {"rate-limits", "authentication", "short-links", "flash-sales", "cache", "mysql",
                                 "redis-calls", "lua", "proxying", "tls"}) {
    const std::string text = text_of(docs / (page + ".md"));
    EXPECT_LT(text.find("```nginx"), text.find("## ")) << page;
  }
}

TEST(Manual, NoSectionOnlySaysNone) {
  for (const fs::path& page : pages()) {
    EXPECT_THAT(all_in(text_of(page), R"(^#+ (.+)\n\n(?:None|Nothing)\.$)"), testing::IsEmpty()) << page;
  }
}

TEST(Manual, EveryLinkLeadsSomewhere) {
  for (const fs::path& page : pages()) {
    for (const std::string& link : all_in(text_of(page), R"(\]\(([^):]+)\))")) {
      std::string_view anchor = link;
      const std::string_view file = take_until(anchor, '#');
      const fs::path target = file.empty() ? page : page.parent_path() / file;
      ASSERT_TRUE(fs::exists(target)) << page << ": " << link;
      if (anchor.empty()) continue;
      std::vector<std::string> anchors = all_in(lower_case(text_of(target)), "^#+ (.+)");
      for (std::string& heading : anchors) std::ranges::replace(heading, ' ', '-');
      EXPECT_THAT(anchors, testing::Contains(anchor)) << page;
    }
  }
}

}  // namespace
}  // namespace sluice
