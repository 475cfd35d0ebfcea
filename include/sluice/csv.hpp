#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace sluice {

class Exchange;

// Writes a row that a spreadsheet cannot take for formulas: such a cell gets an apostrophe before it.
void append_csv_row(std::string& out, std::initializer_list<std::string_view> cells);
// Takes that apostrophe off again.
std::string_view without_formula_guard(std::string_view cell);
// Makes the reply a download, unless its head has been sent.
void begin_csv(Exchange& exchange, std::string_view file_name);

}  // namespace sluice
