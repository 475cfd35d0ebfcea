#include "features/shortlink/csv_reader.hpp"

#include <csv.h>

#include <utility>

namespace sluice::features::shortlink {

struct CsvReader::Parser {
  static void on_cell(void* text, std::size_t size, void* self) {
    Parser& parser = *static_cast<Parser*>(self);
    parser.row.emplace_back(size == 0 ? "" : static_cast<const char*>(text), size);
    if (std::exchange(parser.dropped_quote, false)) parser.row.back().insert(0, 1, '"');
    parser.row_bytes += size + 1;
  }

  // libcsv reports the CR and the LF of a CRLF as two row endings.
  static void on_row(int ending, void* self) {
    Parser& parser = *static_cast<Parser*>(self);
    const bool ends_crlf = ending == '\n' && parser.after_cr && parser.row.empty();
    if (!ends_crlf) parser.rows.push_back(std::exchange(parser.row, {}));
    parser.after_cr = ending == '\r';
    parser.row_bytes = 0;
  }

  // libcsv runs in strict mode, because otherwise a cell such as `"Big" sale` would run on into the following rows. A
  // stray quote within one line is kept as text. Returns false for a stray quote in a cell of several lines, which
  // suggests that an earlier row left a quote open.
  bool parse(std::string_view bytes) {
    while (true) {
      bytes.remove_prefix(csv_parse(&state, bytes.data(), bytes.size(), on_cell, on_row, this));
      if (bytes.empty()) return true;
      const std::string_view cell{reinterpret_cast<const char*>(state.entry_buf), state.entry_pos};
      if (cell.find_first_of("\r\n") != std::string_view::npos) return false;
      dropped_quote = dropped_quote || state.quoted != 0;
      state.quoted = 0;
      state.pstate = inside_a_cell;
      csv_set_opts(&state, CSV_REPALL_NL);
      if (csv_parse(&state, bytes.data(), 1, on_cell, on_row, this) == 0) throw std::bad_alloc{};
      csv_set_opts(&state, CSV_REPALL_NL | CSV_STRICT);
      bytes.remove_prefix(1);
    }
  }

  static constexpr int inside_a_cell = 2;  // This is libcsv's private FIELD_BEGUN.

  csv_parser state{};
  std::vector<Row> rows;
  Row row;
  std::size_t row_bytes = 0;
  bool after_cr = false;
  bool dropped_quote = false;
};

CsvReader::CsvReader(char separator) : parser_(std::make_unique<Parser>()) {
  csv_init(&parser_->state, CSV_REPALL_NL | CSV_STRICT);
  csv_set_delim(&parser_->state, separator);
  csv_set_space_func(&parser_->state, [](unsigned char byte) { return byte == ' ' ? 1 : 0; });
}

CsvReader::~CsvReader() { csv_free(&parser_->state); }

std::vector<CsvReader::Row> CsvReader::feed(std::string_view bytes) {
  csv_parser& state = parser_->state;
  if (!error_.empty()) return {};
  if (!bytes.empty()) {
    if (!parser_->parse(bytes)) error_ = "a quote that opens in this row is never closed";
    if (parser_->row_bytes + state.entry_pos > largest_row)
      error_ = "this row is longer than 64 KiB; is a quote left open?";
  } else if (state.quoted != 0 && state.pstate == Parser::inside_a_cell) {
    error_ = "a quote that opens in this row is never closed";
  } else {
    csv_fini(&state, Parser::on_cell, Parser::on_row, parser_.get());
  }
  return std::exchange(parser_->rows, {});
}

}  // namespace sluice::features::shortlink
