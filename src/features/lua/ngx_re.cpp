#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "features/lua/binding.hpp"

// The bindings of ngx.re, on PCRE2.
namespace sluice::features::lua {
namespace {

constexpr int max_repairs = 100;
// This sizes the workspace of a DFA match, which the "d" flag selects.
constexpr std::uint32_t max_alternatives = 100;

struct Pattern {
  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data{nullptr, pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> context{nullptr, pcre2_match_context_free};
  bool uses_dfa = false;
};

PCRE2_SPTR bytes_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string message_of(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

std::uint32_t option_of(char flag, std::string_view flags) {
  switch (flag) {
    case 'a': return PCRE2_ANCHORED;
    case 'D': return PCRE2_DUPNAMES;
    case 'i': return PCRE2_CASELESS;
    case 'J': return PCRE2_ALT_BSUX | PCRE2_ALLOW_EMPTY_CLASS | PCRE2_MATCH_UNSET_BACKREF;
    case 'm': return PCRE2_MULTILINE;
    case 's': return PCRE2_DOTALL;
    case 'u': return PCRE2_UTF;
    case 'U': return PCRE2_UTF | PCRE2_MATCH_INVALID_UTF;
    case 'x': return PCRE2_EXTENDED;
    case 'd':
    case 'j':
    case 'o': return 0;
    default: throw std::runtime_error{fmt::format(R"(unknown flag "{}" (flags "{}"))", flag, flags)};
  }
}

template <class Value = std::uint32_t>
Value pattern_info(const Pattern& pattern, std::uint32_t what) {
  Value value{};
  pcre2_pattern_info(pattern.code.get(), what, &value);
  return value;
}

// Pushes an array that alternates the number and the name of each named group.
void push_names(lua_State* state, const Pattern& pattern) {
  lua_newtable(state);
  const auto* entry = pattern_info<PCRE2_SPTR>(pattern, PCRE2_INFO_NAMETABLE);
  for (int i = 0, count = static_cast<int>(pattern_info(pattern, PCRE2_INFO_NAMECOUNT)); i < count; ++i) {
    push(state, entry[0] << 8 | entry[1]);
    lua_rawseti(state, -2, 2 * i + 1);
    push(state, reinterpret_cast<const char*>(entry + 2));
    lua_rawseti(state, -2, 2 * i + 2);
    entry += pattern_info(pattern, PCRE2_INFO_NAMEENTRYSIZE);
  }
}

// Scripts were written for PCRE 1, in which an unknown escape is a literal, and the hyphen in [\w-.] is not a range.
pcre2_code* compile_as_pcre1(std::string source, std::uint32_t options, int& error, std::size_t& offset) {
  const std::unique_ptr<pcre2_compile_context, void (*)(pcre2_compile_context*)> context{
      pcre2_compile_context_create(nullptr), pcre2_compile_context_free};
  if (!context) throw std::bad_alloc{};
  pcre2_set_compile_extra_options(context.get(), PCRE2_EXTRA_BAD_ESCAPE_IS_LITERAL);
  for (int repairs = 0;; ++repairs) {
    pcre2_code* code = pcre2_compile(bytes_of(source), source.size(), options, &error, &offset, context.get());
    const std::size_t hyphen = source.rfind('-', offset);
    if (code || error != PCRE2_ERROR_CLASS_INVALID_RANGE || hyphen == std::string::npos || repairs == max_repairs)
      return code;
    source.insert(hyphen, 1, '\\');
  }
}

// Returns the pattern, its number of groups and their names, or else nil and an error message.
int compile(lua_State* state) {
  const std::string_view source = text_at(state, 1);
  const std::string_view flags = text_at(state, 2);
  std::uint32_t options = 0;
  for (const char flag : flags) options |= option_of(flag, flags);
  // A DFA match cannot pass over invalid UTF-8.
  if (flags.find('d') != std::string_view::npos) options &= ~PCRE2_MATCH_INVALID_UTF;
  Pattern& pattern = push_object<Pattern>(state);
  int error = 0;
  std::size_t offset = 0;
  pattern.code.reset(compile_as_pcre1(std::string{source}, options, error, offset));
  if (!pattern.code) {
    const std::string position = offset < source.size() ? fmt::format(R"( at "{}")", source.substr(offset)) : "";
    return push_all(state, nil,
                    fmt::format(R"(pcre2_compile() failed: {} in "{}"{})", message_of(error), source, position));
  }
  pattern.uses_dfa = flags.find('d') != std::string_view::npos;
  if (flags.find('j') != std::string_view::npos) pcre2_jit_compile(pattern.code.get(), PCRE2_JIT_COMPLETE);
  const std::uint32_t groups = pattern.uses_dfa ? 0 : pattern_info(pattern, PCRE2_INFO_CAPTURECOUNT);
  pattern.data.reset(pcre2_match_data_create(groups + 1, nullptr));
  pattern.context.reset(pcre2_match_context_create(nullptr));
  if (!pattern.data || !pattern.context) throw std::bad_alloc{};
  if (const std::int64_t limit = Vm::of(state).config().match_limit; limit > 0) {
    pcre2_set_match_limit(pattern.context.get(), limit);
  }
  push(state, groups);
  push_names(state, pattern);
  return 3;
}

int run(const Pattern& pattern, std::string_view subject, std::size_t from, std::uint32_t options) {
  if (pattern.uses_dfa) {
    std::array<int, 10 * max_alternatives> workspace;
    const int count = pcre2_dfa_match(pattern.code.get(), bytes_of(subject), subject.size(), from, options,
                                      pattern.data.get(), pattern.context.get(), workspace.data(), workspace.size());
    return count < 0 ? count : 1;
  }
  const int count = pcre2_match(pattern.code.get(), bytes_of(subject), subject.size(), from, options,
                                pattern.data.get(), pattern.context.get());
  return count == PCRE2_ERROR_JIT_STACKLIMIT ? run(pattern, subject, from, options | PCRE2_NO_JIT) : count;
}

// Takes the pattern, the subject, an offset, whether an earlier match has checked the subject's UTF-8, and a table.
// Fills the table with the first and last position of each group, or zeros for an unset group. Returns whether the
// pattern matched, and an error message if matching failed.
int match(lua_State* state) {
  const Pattern& pattern = object_at<Pattern>(state, 1);
  const std::string_view subject = text_at(state, 2);
  const auto from = static_cast<std::size_t>(std::max<std::int64_t>(integer_at(state, 3), 0));
  if (from > subject.size()) return push_all(state, false);
  const bool is_inside_character = from < subject.size() && (subject[from] & 0xC0) == 0x80;
  const int count =
      run(pattern, subject, from, lua_toboolean(state, 4) && !is_inside_character ? PCRE2_NO_UTF_CHECK : 0);
  if (count == PCRE2_ERROR_NOMATCH) return push_all(state, false);
  if (count < 0) return push_all(state, false, "pcre2_match() failed: " + message_of(count));
  const std::size_t* offsets = pcre2_get_ovector_pointer(pattern.data.get());
  for (int i = 0, size = 2 * static_cast<int>(pcre2_get_ovector_count(pattern.data.get())); i < size; ++i) {
    push(state, i >= 2 * count || offsets[i] == PCRE2_UNSET ? 0 : offsets[i] + 1 - i % 2);
    lua_rawseti(state, 5, i + 1);
  }
  return push_all(state, true);
}

}  // namespace

void open_regexes(lua_State* state) {
  register_functions(state, {{"compile_pattern", compile}, {"match_pattern", match}});
}

}  // namespace sluice::features::lua
