// A rule about the source that no compiler checks.

#include <regex>
#include <set>

#include <gmock/gmock.h>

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

}  // namespace
}  // namespace sluice
