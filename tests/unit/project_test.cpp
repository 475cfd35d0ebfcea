// A rule about the source that no compiler checks.

#include <regex>

#include <gmock/gmock.h>

#include "sluice/base/files.hpp"

namespace sluice {
namespace {

namespace fs = std::filesystem;

const fs::path root = SLUICE_SOURCE_DIR;

std::string text_of(const fs::path& file) { return read_text_file(file, 1 << 24); }

// The layer that a source or a header belongs to, such as "net" or "features/NAME". Empty for a file in no layer.
std::string layer_of(const fs::path& path) {
  if (!path.has_parent_path()) return "";
  if (*path.begin() == "sluice") return std::next(path.begin())->string();
  return *path.begin() == "features" ? "features/" + std::next(path.begin())->string() : path.begin()->string();
}

// The linker checks calls between layers. This checks what it cannot see: types, templates and inline functions.
TEST(Project, IncludesPointOneWay) {
  const auto may_include = [](const std::string& own, const std::string& other, bool is_public) {
    const std::vector<std::string> core{"base", "http", "config", "net", "pipeline"};
    const auto height = [&core](const std::string& layer) { return std::ranges::find(core, layer); };
    if (own.starts_with("features/") && own != other) {
      return is_public && (height(other) != core.end() || other == "upstream" || other == "redis");
    }
    return own == other || height(other) < height(own);
  };
  const std::regex include{R"re(#include "([^"]+)")re"};
  int checked = 0;
  for (const fs::path& top : {root / "src", root / "include"}) {
    for (const auto& entry : fs::recursive_directory_iterator{top}) {
      const std::string own = layer_of(entry.path().lexically_relative(top));
      if (own.empty() || !entry.path().string().ends_with("pp")) continue;
      const std::string text = text_of(entry);
      for (std::sregex_iterator found{text.begin(), text.end(), include}, end; found != end; ++found, ++checked) {
        const std::string other = layer_of((*found)[1].str());
        EXPECT_TRUE(may_include(own, other, (*found)[1].str().starts_with("sluice/")))
            << entry.path() << " includes " << (*found)[1];
      }
    }
  }
  EXPECT_GT(checked, 500);
}

}  // namespace
}  // namespace sluice
