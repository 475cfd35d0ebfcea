#include "config/tokenizer.hpp"

#include <algorithm>

#include "config/lua_lexemes.hpp"
#include "sluice/base/text.hpp"

namespace sluice {
namespace {

constexpr ByteSet blanks = ByteSet{}.with(" \t\r\n");
constexpr ByteSet word_ends = blanks.with(";{");

}  // namespace

Tokenizer::Tokenizer(std::string_view text, std::string file_name)
    : rest_(text), size_(text.size()), position_{std::make_shared<const std::string>(std::move(file_name)), 1} {
  if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
  if (rest_.find('\0') != std::string_view::npos) position_.fail("the file holds NUL bytes; save it as UTF-8 text");
}

Token Tokenizer::next() {
  skip_blanks_and_comments();
  Token token{.position = position_, .offset = size_ - rest_.size()};
  if (rest_.empty()) return token;
  switch (rest_[0]) {
    case ';': token.kind = Token::Kind::semicolon; break;
    case '{': token.kind = Token::Kind::open_brace; break;
    case '}': token.kind = Token::Kind::close_brace; break;
    default:
      token.kind = Token::Kind::word;
      token.text = rest_[0] == '"' || rest_[0] == '\'' ? read_quoted() : read_bare();
      return token;
  }
  token.text = take();
  return token;
}

Token Tokenizer::lua_block() {
  Token code{.kind = Token::Kind::word, .position = position_};
  for (std::size_t depth = 0; !rest_.starts_with('}') || depth > 0;) {
    if (rest_.empty()) code.position.fail(R"(the Lua block that opens here has no closing "}")");
    if (rest_[0] == '{') ++depth;
    if (rest_[0] == '}') --depth;
    for (std::size_t size = lua_lexeme_size(rest_); size > 0; --size) code.text += take();
  }
  take();
  return code;
}

char Tokenizer::take() {
  const char taken = rest_[0];
  rest_.remove_prefix(1);
  if (taken == '\n') ++position_.line;
  return taken;
}

void Tokenizer::skip_blanks_and_comments() {
  bool in_comment = false;
  while (!rest_.empty() && (in_comment || rest_[0] == '#' || blanks.contains(rest_[0]))) {
    const char taken = take();
    in_comment = taken == '#' || (in_comment && taken != '\n');
  }
}

void Tokenizer::append_unescaped(std::string& word) {
  const char taken = take();
  if (taken == '\r' && rest_.starts_with('\n')) return;  // A file with CRLF line ends reads the same as with LF.
  if (taken != '\\' || rest_.empty()) {
    word += taken;
    return;
  }
  switch (const char escaped = take()) {
    case 't': word += '\t'; break;
    case 'r': word += '\r'; break;
    case 'n': word += '\n'; break;
    case '"':
    case '\'':
    case '\\': word += escaped; break;
    default: word += {'\\', escaped};
  }
}

std::string Tokenizer::read_quoted() {
  const Position start = position_;
  const char quote = take();
  std::string word;
  while (!rest_.empty() && rest_[0] != quote) append_unescaped(word);
  if (rest_.empty()) start.fail("the quote that opens here is never closed");
  take();
  if (!rest_.empty() && !word_ends.contains(rest_[0]) && rest_[0] != ')') {
    position_.fail(std::string{"unexpected \""} + rest_[0] + "\" after a closing quote");
  }
  return word;
}

std::string Tokenizer::read_bare() {
  std::string word;
  while (!rest_.empty() && (!word_ends.contains(rest_[0]) || (rest_[0] == '{' && word.ends_with('$')))) {
    append_unescaped(word);
  }
  return word;
}

}  // namespace sluice
