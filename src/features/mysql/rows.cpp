#include "features/mysql/rows.hpp"

#include <set>

#include <fmt/core.h>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::mysql {

RowWriter::Kind RowWriter::kind_of(const MYSQL_FIELD& field, bool is_mariadb) {
  constexpr unsigned binary_charset = 63;
  switch (field.type) {
    case MYSQL_TYPE_TINY:
    case MYSQL_TYPE_SHORT:
    case MYSQL_TYPE_INT24:
    case MYSQL_TYPE_LONG:
    case MYSQL_TYPE_LONGLONG:
    case MYSQL_TYPE_YEAR: return Kind::integer;
    case MYSQL_TYPE_FLOAT: return Kind::single;
    case MYSQL_TYPE_DOUBLE: return Kind::real;
    // A BIT column arrives as bytes, but MariaDB sends a BIT expression as decimal digits and flags it as binary.
    case MYSQL_TYPE_BIT: return (field.flags & BINARY_FLAG) && is_mariadb ? Kind::digits : Kind::bits;
    // These types are text, although they report the binary character set.
    case MYSQL_TYPE_NEWDECIMAL:
    case MYSQL_TYPE_DATE:
    case MYSQL_TYPE_TIME:
    case MYSQL_TYPE_DATETIME:
    case MYSQL_TYPE_TIMESTAMP:
    case MYSQL_TYPE_JSON: return Kind::text;
    default: return field.charsetnr == binary_charset ? Kind::bytes : Kind::text;
  }
}

RowWriter::RowWriter(MYSQL_STMT* statement)
    : statement_(statement), columns_(mysql_stmt_field_count(statement)), binds_(columns_.size()) {
  const MYSQL_FIELD* fields = mariadb_stmt_fetch_fields(statement);
  std::set<std::string_view> names;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    Column& column = columns_[i];
    if (!names.insert(fields[i].name).second) repeated_name_ = fields[i].name;
    append_json_escaped(column.label = i == 0 ? "{\"" : ",\"", fields[i].name);
    column.label += "\":";
    column.kind = kind_of(fields[i], mariadb_connection(statement->mysql));
    // Text columns get no buffer here. Fetching a row gives their lengths, and fetch_text() reads their contents.
    constexpr enum_field_types types[] = {MYSQL_TYPE_LONGLONG, MYSQL_TYPE_FLOAT, MYSQL_TYPE_DOUBLE};
    binds_[i].buffer_type = column.kind <= Kind::real ? types[static_cast<int>(column.kind)] : MYSQL_TYPE_STRING;
    binds_[i].buffer = &column.number;
    binds_[i].is_unsigned = (fields[i].flags & UNSIGNED_FLAG) ? 1 : 0;
    binds_[i].length = &column.length;
    binds_[i].is_null = &column.is_null;
  }
  mysql_stmt_bind_result(statement, binds_.data());
}

std::string_view RowWriter::fetch_text(unsigned index) {
  unsigned long length = columns_[index].length;
  text_.resize(length + 1);
  MYSQL_BIND bind{};
  bind.buffer_type = MYSQL_TYPE_STRING;
  bind.buffer = text_.data();
  bind.buffer_length = text_.size();
  bind.length = &length;
  mysql_stmt_fetch_column(statement_, &bind, index, 0);
  return std::string_view{text_}.substr(0, length);
}

void RowWriter::append_value(unsigned index, std::string& out) {
  const auto& number = columns_[index].number;
  switch (columns_[index].kind) {
    case Kind::integer:
      out += binds_[index].is_unsigned ? std::to_string(static_cast<std::uint64_t>(number.integer))
                                       : std::to_string(number.integer);
      break;
    case Kind::single: out += fmt::format("{}", number.single); break;
    case Kind::real: out += fmt::format("{}", number.real); break;
    case Kind::bits: {
      std::uint64_t bits = 0;
      for (const char byte : fetch_text(index)) bits = bits << 8 | static_cast<unsigned char>(byte);
      out += std::to_string(bits);
      break;
    }
    case Kind::digits: out += std::to_string(parse_integer<std::uint64_t>(fetch_text(index)).value_or(0)); break;
    case Kind::text:
      append_json_escaped(out += '"', fetch_text(index));
      out += '"';
      break;
    case Kind::bytes: out += '"' + to_base64(fetch_text(index)) + '"'; break;
  }
}

void RowWriter::append(std::string& out) {
  for (unsigned index = 0; index < columns_.size(); ++index) {
    out += columns_[index].label;
    if (columns_[index].is_null) {
      out += "null";
    } else {
      append_value(index, out);
    }
  }
  out += '}';
}

}  // namespace sluice::features::mysql
