#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::features::shortlink {

// libcsv, giving whole rows.
class CsvReader {
 public:
  using Row = std::vector<std::string>;
  static constexpr std::size_t largest_row = 64 * 1024;

  explicit CsvReader(char separator);
  ~CsvReader();

  // The rows that these bytes complete, empty ones too. No bytes are the end of the file.
  std::vector<Row> feed(std::string_view bytes);
  // Empty unless what follows the rows that were given cannot be read.
  std::string_view fault() const { return fault_; }

 private:
  struct Parser;

  std::unique_ptr<Parser> parser_;
  std::string_view fault_;
};

}  // namespace sluice::features::shortlink
