// Checks that each row of a CSV file either yields links or throws BadInput.

#include "features/shortlink/csv_layout.hpp"
#include "fuzz.hpp"
#include "sluice/pipeline/fields.hpp"

void sluice::try_input(std::string_view input) {
  using namespace features::shortlink;
  std::optional<CsvLayout> layout;
  try {
    layout.emplace(input);
  } catch (const BadInput&) {
    return;
  }
  CsvReader reader{layout->separator};
  for (const std::string_view piece : {input, std::string_view{}}) {
    for (const CsvReader::Row& row : reader.feed(piece)) {
      try {
        require(!layout->read(row, {static_cast<DateOrder>(input.size() % 4)}, {}).empty());
      } catch (const BadInput&) {
        layout->code_as_written(row);
      }
    }
  }
}
