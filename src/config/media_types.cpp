#include "config/media_types.hpp"

#include <system_error>

#include "sluice/base/files.hpp"
#include "sluice/base/text.hpp"

namespace sluice {

std::string system_media_types(const Argument& wanted_by) {
  std::string table;
  try {
    table = read_text_file("/etc/mime.types", 4 * 1024 * 1024);
  } catch (const std::system_error&) {
    wanted_by.fail("there is no \"" + wanted_by.shown() + "\", and no /etc/mime.types to stand in for it");
  }
  std::string block = "types {\n";
  for (std::string_view rest = table; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    line = trim(take_until(line, '#'));
    const bool has_extensions = line.find_first_of(" \t") != std::string_view::npos;
    if (has_extensions && line.find_first_of("{};\"'$") == std::string_view::npos) block.append(line) += ";\n";
  }
  return block + "}\n";
}

}  // namespace sluice
