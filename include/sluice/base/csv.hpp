#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace sluice {

// Writes a row that a spreadsheet cannot take for formulas: such a cell gets an apostrophe before it.
void append_csv_row(std::string& out, std::initializer_list<std::string_view> cells);
// Takes that apostrophe off again.
std::string_view without_formula_guard(std::string_view cell);

}  // namespace sluice
