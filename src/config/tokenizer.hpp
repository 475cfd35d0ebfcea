#pragma once

#include <string>
#include <string_view>

#include "sluice/config/directive.hpp"

namespace sluice {

struct Token {
  enum class Kind { word, semicolon, open_brace, close_brace, end };

  Kind kind = Kind::end;
  std::string text;
  Position position;
  std::size_t offset = 0;
};

// Splits text into words by nginx's rules. Throws ConfigError.
class Tokenizer {
 public:
  Tokenizer(std::string_view text, std::string file_name);

  Token next();
  // Reads the Lua code between a "{" and its "}", as written. Braces in Lua's strings and comments do not count.
  Token lua_block();

 private:
  void skip_blanks_and_comments();
  std::string read_quoted();
  std::string read_bare();
  void append_unescaped(std::string& word);
  char take();

  std::string_view rest_;
  std::size_t size_;
  Position position_;
};

}  // namespace sluice
