#pragma once

#include <map>

#include "features/shortlink/csv_dates.hpp"
#include "features/shortlink/csv_reader.hpp"
#include "features/shortlink/draft.hpp"

namespace sluice::features::shortlink {

// Which columns a file has, and where its header is.
class CsvLayout {
 public:
  // From the start of the file. Throws BadInput if it has no header that names the targets.
  explicit CsvLayout(std::string_view start);

  // A draft for each of the row's short links, or one without a code. Throws BadInput.
  std::vector<Draft> read(const CsvReader::Row& row, DateOrder order) const;
  std::string code_as_written(const CsvReader::Row& row) const;

  char separator = ',';
  std::size_t header_row = 0;  // from 1
  std::vector<std::string> ignored_columns;

 private:
  bool adopt(const CsvReader::Row& header);
  std::string_view cell(const CsvReader::Row& row, std::string_view field) const;
  std::vector<std::string> codes_in(const CsvReader::Row& row) const;

  std::map<std::string_view, std::size_t> columns_;
  std::size_t width_ = 0;
};

}  // namespace sluice::features::shortlink
