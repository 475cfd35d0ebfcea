#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace sluice {

// Appends a row. A cell that a spreadsheet would read as a formula is prefixed with an apostrophe.
void append_csv_row(std::string& out, std::initializer_list<std::string_view> cells);
// Removes the apostrophe that append_csv_row() puts before a formula.
std::string_view without_formula_guard(std::string_view cell);

}  // namespace sluice
