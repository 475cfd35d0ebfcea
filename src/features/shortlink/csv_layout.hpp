#pragma once

#include <map>

#include "features/shortlink/csv_dates.hpp"
#include "features/shortlink/csv_reader.hpp"
#include "features/shortlink/draft.hpp"

namespace sluice::features::shortlink {

// The separator, header row and columns of an imported CSV file.
class CsvLayout {
 public:
  // Detects the layout from the start of the file. Throws BadInput if no header row names a column of target URLs.
  explicit CsvLayout(std::string_view start);

  // Returns a draft for each short link in the row, or a single draft without a code if the row has none. Throws
  // BadInput.
  std::vector<Draft> read(const CsvReader::Row& row, DateOrder order) const;
  std::string code_as_written(const CsvReader::Row& row) const;

  char separator = ',';
  std::size_t header_row = 0;  // Rows are numbered from 1.
  std::vector<std::string> ignored_columns;

 private:
  bool read_header(const CsvReader::Row& header);
  std::string_view cell(const CsvReader::Row& row, std::string_view field) const;
  std::vector<std::string> codes_in(const CsvReader::Row& row) const;

  std::map<std::string_view, std::size_t> columns_;
  std::size_t width_ = 0;
};

}  // namespace sluice::features::shortlink
