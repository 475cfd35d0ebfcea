#pragma once

#include <map>

#include <nlohmann/json_fwd.hpp>

#include "features/shortlink/csv_dates.hpp"
#include "features/shortlink/csv_reader.hpp"
#include "features/shortlink/draft.hpp"

namespace sluice::features::shortlink {

// The separator, header row and columns of an imported CSV file.
class CsvLayout {
 public:
  // Detects the layout from the start of the file. `chosen` lists each column's field, with commas between, and
  // overrides what the header says. Throws BadInput if no column holds the targets.
  explicit CsvLayout(std::string_view start, const std::optional<std::string>& chosen = std::nullopt);

  // Returns a draft for each short link in the row, or a single draft without a code if the row has none. Throws
  // BadInput.
  std::vector<Draft> read(const CsvReader::Row& row, const DateStyle& dates, const LinkPolicy& policy) const;
  std::string code_as_written(const CsvReader::Row& row) const;
  // The row's own password, which is not hashed yet.
  std::string_view password_in(const CsvReader::Row& row) const { return cell(row, "password"); }
  // Lists each column with its name, its field and a sample.
  nlohmann::json describe_columns() const;
  std::vector<std::string> ignored_columns() const;

  char separator = ',';
  std::size_t header_row = 0;  // Rows are numbered from 1, and 0 means that there is no header.
  // Unless this is empty, it says why the operator must choose the columns before anything is imported.
  std::string doubt;

 private:
  struct Column {
    std::string name;
    std::string_view field;
    std::string sample;
  };
  struct ShortLink {
    std::string code;
    std::string domain;
  };

  void find_header(std::string_view start);
  void guess_columns(std::string_view start);
  void choose_columns(std::string_view chosen);
  void examine(const std::vector<CsvReader::Row>& rows);
  bool has(std::string_view field) const;
  std::string_view cell(const CsvReader::Row& row, std::string_view field) const;
  std::string_view optional_cell(const CsvReader::Row& row, std::string_view field) const;
  std::vector<ShortLink> links_in(const CsvReader::Row& row) const;

  std::vector<Column> columns_;
};

}  // namespace sluice::features::shortlink
