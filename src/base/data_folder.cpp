#include "sluice/base/data_folder.hpp"

#include <fmt/core.h>

#include "sluice/base/files.hpp"
#include "sluice/base/text.hpp"

namespace sluice {

void prepare_data_folder(const std::filesystem::path& folder) {
  constexpr std::string_view format = "1";
  std::filesystem::create_directories(folder);
  const std::filesystem::path record = folder / "format";
  if (!std::filesystem::exists(record)) {
    std::error_code someone_else_owns_it;
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all, someone_else_owns_it);
    write_private_file(record, fmt::format("{}\n", format));
  }
  const std::string text = read_text_file(record, 64);
  const std::string_view found = trim(text);
  if (found != format) {
    throw std::runtime_error{
        fmt::format(R"("{}" has format {}, and this release reads format {})", folder.string(), found, format)};
  }
}

}  // namespace sluice
