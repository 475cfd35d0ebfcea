#include "sluice/pipeline/regex.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <fmt/core.h>

#include "sluice/pipeline/exchange.hpp"

namespace sluice {
namespace {

constexpr std::uint32_t most_groups = 99;
constexpr std::uint32_t match_budget = 1'000'000;

std::string error_text(int code) {
  PCRE2_UCHAR text[256];
  pcre2_get_error_message(code, text, sizeof text);
  return reinterpret_cast<const char*>(text);
}

struct Scratch {
  Scratch() {
    pcre2_set_match_limit(context, match_budget);
    pcre2_jit_stack_assign(context, nullptr, stack);
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    pcre2_match_data_free(groups);
    pcre2_match_context_free(context);
    pcre2_jit_stack_free(stack);
  }

  pcre2_match_data* groups = pcre2_match_data_create(most_groups + 1, nullptr);
  pcre2_match_context* context = pcre2_match_context_create(nullptr);
  pcre2_jit_stack* stack = pcre2_jit_stack_create(32 * 1024, 1024 * 1024, nullptr);
};

thread_local Scratch scratch;

}  // namespace

struct Regex::Code {
  ~Code() { pcre2_code_free(compiled); }

  template <class T>
  T info(std::uint32_t what) const {
    T value{};
    pcre2_pattern_info(compiled, what, &value);
    return value;
  }

  pcre2_code* compiled = nullptr;
  std::vector<std::pair<int, const Variable*>> named_groups;
};

Regex::Regex(const Argument& pattern, bool ignore_case, const DefineVariable& define_variable) {
  auto code = std::make_shared<Code>();
  int error = 0;
  PCRE2_SIZE offset = 0;
  code->compiled = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.text().data()), pattern.text().size(),
                                 ignore_case ? PCRE2_CASELESS : 0, &error, &offset, nullptr);
  if (!code->compiled) {
    pattern.fail(
        fmt::format("invalid regular expression \"{}\": {} at offset {}", pattern.shown(), error_text(error), offset));
  }
  if (code->info<std::uint32_t>(PCRE2_INFO_CAPTURECOUNT) > most_groups) pattern.fail("more than 99 capture groups");
  pcre2_jit_compile(code->compiled, PCRE2_JIT_COMPLETE);

  // Each entry of the name table is a group's number in two bytes, then its name.
  const auto* entry = code->info<PCRE2_SPTR>(PCRE2_INFO_NAMETABLE);
  for (auto left = code->info<std::uint32_t>(PCRE2_INFO_NAMECOUNT); left > 0; --left) {
    code->named_groups.emplace_back(entry[0] << 8 | entry[1],
                                    &define_variable(reinterpret_cast<const char*>(entry + 2)));
    entry += code->info<std::uint32_t>(PCRE2_INFO_NAMEENTRYSIZE);
  }
  code_ = std::move(code);
}

// Returns 0 if there is no match.
int Regex::count_groups(std::string_view subject) const {
  if (subject.empty()) subject = "";  // PCRE2 refuses a null subject.
  const int groups = pcre2_match(code_->compiled, reinterpret_cast<PCRE2_SPTR>(subject.data()), subject.size(), 0, 0,
                                 scratch.groups, scratch.context);
  if (groups == PCRE2_ERROR_NOMATCH) return 0;
  if (groups < 0) throw std::runtime_error("a regular expression failed: " + error_text(groups));
  return groups;
}

std::size_t Regex::group_count() const { return code_->info<std::uint32_t>(PCRE2_INFO_CAPTURECOUNT); }

bool Regex::match(std::string_view subject, Exchange& exchange) const {
  const int groups = count_groups(subject);
  if (groups == 0) return false;
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(scratch.groups);
  const auto group = [&](int number) -> std::string_view {
    if (number >= groups) return {};  // Lua sees an absent value as nil.
    if (bounds[2 * number] == PCRE2_UNSET) return "";
    return subject.substr(bounds[2 * number], bounds[2 * number + 1] - bounds[2 * number]);
  };
  VariableValues& values = exchange.variables;
  for (std::size_t i = 0; i < values.captures.size(); ++i) values.captures[i] = group(static_cast<int>(i));
  values.has_captures = true;
  for (const auto& [number, variable] : code_->named_groups) variable->write(exchange, group(number));
  return true;
}

std::vector<const Variable*> Regex::variables() const {
  std::vector<const Variable*> all;
  all.reserve(code_->named_groups.size());
  for (const auto& group : code_->named_groups) all.push_back(group.second);
  return all;
}

}  // namespace sluice
