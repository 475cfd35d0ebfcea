#pragma once

#include <mysql.h>

#include <string>
#include <vector>

namespace sluice::features::mysql {

// Writes the rows of a statement's current result as JSON objects.
class RowWriter {
 public:
  explicit RowWriter(MYSQL_STMT* statement);

  // Returns a column name that occurs twice, which a JSON object cannot hold. Returns an empty string if none does.
  const std::string& repeated_name() const { return repeated_name_; }
  // Appends the row that was fetched last.
  void append(std::string& out);

 private:
  enum class Kind { integer, single, real, bits, digits, text, bytes };
  struct Column {
    std::string label;  // The label is the JSON text that precedes the value.
    Kind kind;
    union {
      std::int64_t integer;
      float single;
      double real;
    } number{};
    unsigned long length = 0;
    my_bool is_null = 0;
  };

  static Kind kind_of(const MYSQL_FIELD& field, bool is_mariadb);
  std::string_view fetch_text(unsigned index);
  void append_value(unsigned index, std::string& out);

  MYSQL_STMT* statement_;
  std::vector<Column> columns_;
  std::vector<MYSQL_BIND> binds_;
  std::string repeated_name_;
  std::string text_;
};

}  // namespace sluice::features::mysql
