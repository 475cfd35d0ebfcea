#include "sluice/base/csv.hpp"

#include <csv.h>

namespace sluice {
namespace {

// A cell that already looks guarded is guarded again, so that reading it back gives the same text.
bool needs_guard(std::string_view cell) {
  const std::size_t first = cell.find_first_not_of("' ");
  return first != std::string_view::npos && std::string_view{"=+-@\t\r\n"}.find(cell[first]) != std::string_view::npos;
}

}  // namespace

void append_csv_row(std::string& out, std::initializer_list<std::string_view> cells) {
  for (const std::string_view& cell : cells) {
    const std::string text = (needs_guard(cell) ? "'" : "") + std::string{cell};
    if (&cell != cells.begin()) out += ',';
    // A spreadsheet may also split cells at a semicolon or a tab.
    if (text.find_first_of(",;\t\"\r\n") == std::string::npos) {
      out += text;
      continue;
    }
    const std::size_t size = csv_write(nullptr, 0, text.data(), text.size());
    out.resize(out.size() + size);
    csv_write(out.data() + out.size() - size, size, text.data(), text.size());
  }
  out += "\r\n";
}

std::string_view without_formula_guard(std::string_view cell) {
  return cell.starts_with('\'') && needs_guard(cell) ? cell.substr(1) : cell;
}

}  // namespace sluice
