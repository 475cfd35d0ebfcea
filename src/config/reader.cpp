#include "config/reader.hpp"

#include <glob.h>

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "config/builtin_includes.hpp"
#include "config/expansion.hpp"
#include "config/tokenizer.hpp"
#include "sluice/base/files.hpp"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_bytes = 64 * 1024 * 1024;
constexpr std::size_t most_includes = 100'000;
constexpr std::size_t deepest_include = 32;
constexpr int deepest_block = 32;

bool is_pattern(std::string_view path) { return path.find_first_of("*?[") != std::string_view::npos; }

std::vector<fs::path> files_matching(const fs::path& folder, const std::string& pattern) {
  if (!is_pattern(pattern)) {
    std::error_code treated_as_missing;
    if (!fs::exists(folder / pattern, treated_as_missing)) return {};
    return {folder / pattern};
  }
  std::string literal_folder;
  for (const char c : folder.string()) literal_folder += is_pattern({&c, 1}) ? std::string{'\\', c} : std::string{c};
  glob_t found{};
  ::glob((fs::path{literal_folder} / pattern).c_str(), 0, nullptr, &found);
  std::vector<fs::path> files{found.gl_pathv, found.gl_pathv + found.gl_pathc};
  ::globfree(&found);
  return files;
}

class Reader {
 public:
  // With no grammar, only `wanted` is read.
  Reader(const ConfigSource& source, const Grammar* grammar, std::string_view wanted = {})
      : source_(source), grammar_(grammar), wanted_(wanted) {
    tree_.root = std::make_unique<Directive>();
    tree_.root->name = "main";
  }

  void read() {
    Tokenizer command_line{source_.global_directives, "command line"};
    read_block(command_line, *tree_.root, nullptr);
    read_file(source_.file, source_.file.string(), *tree_.root, nullptr);
  }

  ConfigTree take() { return std::move(tree_); }

  SkippedDirectives* skipped_directives = nullptr;

 private:
  void read_file(const fs::path& path, const std::string& name, Directive& block, const Argument* included_by) {
    std::string text;
    try {
      text = read_text_file(path, most_bytes - bytes_read_);
    } catch (const std::system_error& error) {
      const std::string message = fmt::format("cannot read \"{}\": {}", name, error.code().message());
      if (included_by) included_by->fail(message);
      throw ConfigError{message};
    }
    bytes_read_ += text.size();
    if (seen_.insert(path).second) tree_.files.push_back({name, text});
    open_files_.push_back(path);
    Tokenizer tokens{text, name};
    read_block(tokens, block, nullptr);
    open_files_.pop_back();
  }

  // nginx looks beside the main file; the prefix, where every other relative path starts, is tried second.
  void include(const Argument& pattern, Directive& block) {
    std::vector<fs::path> files = files_matching(source_.file.parent_path(), pattern.text());
    if (files.empty()) files = files_matching(source_.prefix, pattern.text());
    if (const auto text = files.empty() && grammar_ ? builtin_include(pattern) : std::nullopt) {
      Tokenizer tokens{*text, fs::path{pattern.text()}.filename().string()};
      return read_block(tokens, block, nullptr);
    }
    if (files.empty() && !is_pattern(pattern.text())) files = {source_.file.parent_path() / pattern.text()};
    for (const fs::path& found : files) {
      const fs::path file = found.lexically_normal();
      const std::string name = pattern.expansions().empty() ? file.string() : pattern.shown();
      if (std::ranges::count(open_files_, file) > 0) pattern.fail(fmt::format("\"{}\" includes itself", name));
      if (open_files_.size() > deepest_include) pattern.fail("includes are nested more than 32 deep");
      if (++includes_ > most_includes) pattern.fail("there are more than 100,000 includes");
      read_file(file, name, block, &pattern);
    }
  }

  // `opened_at` is null at the top of a file, which the file's end closes.
  void read_block(Tokenizer& tokens, Directive& block, const Position* opened_at) {
    while (true) {
      const Token first = tokens.next();
      if (first.kind == (opened_at ? Token::Kind::close_brace : Token::Kind::end)) return;
      if (opened_at && first.kind == Token::Kind::end) {
        first.position.fail(fmt::format(R"(unexpected end of file, expecting the "}}" of "{}" at line {})", block.name,
                                        opened_at->line));
      }
      if (first.kind != Token::Kind::word) first.position.fail(fmt::format("unexpected \"{}\"", first.text));
      if (skipped_directives && skipped_directives->places.contains({*first.position.file, first.offset})) {
        skip_directive(tokens, first);
      } else {
        read_directive(tokens, first, block);
      }
    }
  }

  void skip_directive(Tokenizer& tokens, Token token) const {
    using enum Token::Kind;
    const Position start = token.position;
    std::string name;
    for (std::size_t depth = 0;; token = tokens.next()) {
      if (token.kind == end || (token.kind == close_brace && depth == 0)) start.fail("this directive has no end");
      if (token.kind == word) {
        skipped_directives->words += token.text + ' ';
        if (name.empty()) name = token.text;
        continue;
      }
      const bool is_lua = std::exchange(name, "").ends_with("_by_lua_block");
      if (token.kind == open_brace && is_lua) tokens.lua_block();
      if (token.kind == open_brace && !is_lua) ++depth;
      if (token.kind == close_brace) --depth;
      if (depth == 0) return;
    }
  }

  void read_directive(Tokenizer& tokens, Token name, Directive& block) {
    const Position start = name.position;
    name.position.directive_offset = name.offset;
    static const DirectiveRule include_rule{.name = "include", .repeats = true};
    static const DirectiveRule entry_rule{.name = "entry", .most_args = DirectiveRule::many, .repeats = true};
    const bool is_include = name.text == "include";
    const bool is_entry = &block == data_block_ && !is_include;
    Directive& directive = block.add_child(is_entry ? "entry" : name.text, name.position);
    const DirectiveRule* rule = is_include ? &include_rule : is_entry ? &entry_rule : nullptr;
    if (!rule && grammar_) rule = &grammar_->rule_for(directive);
    if (is_entry) directive.args.push_back(expand(directive, name, source_.prefix));
    const bool skipped = !grammar_ && (block.parent || (!is_include && name.text != wanted_));

    Token token = tokens.next();
    for (; token.kind == Token::Kind::word; token = tokens.next()) {
      token.position.directive_offset = name.offset;
      if (!skipped) directive.args.push_back(expand(directive, token, source_.prefix));
    }
    const bool opens_block = token.kind == Token::Kind::open_brace;
    if (!opens_block && token.kind != Token::Kind::semicolon) {
      start.fail(fmt::format(R"("{}" directive is not ended by ";")", name.text));
    }
    if (rule && !skipped) Grammar::check_shape(*rule, directive, opens_block);
    if (is_include && !skipped) return include(directive[0], block);
    if (!opens_block) return;
    if (name.text.ends_with("_by_lua_block")) {
      // The Lua code becomes the last argument, unexpanded. The directive is recognised by name, because skimming has
      // no grammar.
      Token code = tokens.lua_block();
      // Lua's line numbers count from the directive.
      code.text.insert(0, code.position.line - name.position.line, '\n');
      directive.args.emplace_back(directive, name.position, std::move(code.text));
      return;
    }
    if (++depth_ > deepest_block) directive.fail("blocks are nested more than 32 deep");
    if (rule && rule->holds_data) data_block_ = &directive;
    read_block(tokens, directive, &directive.position);
    --depth_;
  }

  const ConfigSource& source_;
  const Grammar* grammar_;
  std::string_view wanted_;
  ConfigTree tree_;
  std::set<fs::path> seen_;
  std::vector<fs::path> open_files_;
  const Directive* data_block_ = nullptr;
  std::size_t bytes_read_ = 0;
  std::size_t includes_ = 0;
  int depth_ = 0;
};

}  // namespace

ConfigTree read_config(const ConfigSource& source, const Grammar& grammar, SkippedDirectives* skipped) {
  Reader reader{source, &grammar};
  reader.skipped_directives = skipped;
  reader.read();
  return reader.take();
}

ConfigTree skim_config(const ConfigSource& source, std::string_view wanted) {
  Reader reader{source, nullptr, wanted};
  try {
    reader.read();
  } catch (const ConfigError&) {
    // The directives that were read before the error may be enough.
  }
  return reader.take();
}

}  // namespace sluice
