#include "support/files.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "support/descriptor.hpp"

namespace sluice::test {

namespace fs = std::filesystem;

bool file_exists(const std::string& path) { return fs::exists(path); }

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream{path, std::ios::binary}.rdbuf();
  return text.str();
}

void write_file(const std::string& path, std::string_view text) {
  fs::create_directories(fs::path{path}.parent_path());
  std::ofstream file{path, std::ios::binary};
  if (!(file << text).flush()) throw_errno("write " + path);
}

std::string source_path(std::string_view relative) { return fs::path{SLUICE_SOURCE_DIR} / relative; }

TempDir::TempDir() : path_{fs::temp_directory_path() / "sluice-test-XXXXXX"} {
  if (::mkdtemp(path_.data()) == nullptr) throw_errno("mkdtemp");
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace sluice::test
