#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::features::shortlink {

// A streaming CSV parser, built on libcsv, that returns whole rows.
class CsvReader {
 public:
  using Row = std::vector<std::string>;
  static constexpr std::size_t largest_row = 64 * 1024;

  explicit CsvReader(char separator);
  ~CsvReader();

  // Returns the rows that these bytes complete, including empty rows. Empty input marks the end of the file.
  std::vector<Row> feed(std::string_view bytes);
  // Returns why parsing stopped after the last returned row, or an empty string if there was no error.
  std::string_view error() const { return error_; }

 private:
  struct Parser;

  std::unique_ptr<Parser> parser_;
  std::string_view error_;
};

}  // namespace sluice::features::shortlink
