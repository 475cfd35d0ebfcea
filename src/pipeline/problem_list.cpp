#include "pipeline/problem_list.hpp"

#include "sluice/base/text.hpp"

namespace sluice {
namespace {

constexpr std::size_t most_problems = 200;
constexpr Duration longest_search{10'000};

bool has_word(std::string_view text, std::string_view word) {
  const auto is_in_a_name = [text](std::size_t at) {
    return at < text.size() && (is_letter(text[at]) || is_digit(text[at]) || text[at] == '_');
  };
  for (std::size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!is_in_a_name(at - 1) && !is_in_a_name(at + word.size())) return true;
  }
  return false;
}

}  // namespace

// A zone, say, is not reported as unknown only because the directive that declares it has a mistake.
bool ProblemList::follows_from_skipping(const std::string& missing) const {
  if (missing.empty() || reported_as_missing_.contains(missing)) return false;
  return has_word(skipped.words, missing) || lines_.find("did you mean \"" + missing + '"') != std::string::npos;
}

bool ProblemList::add(const ConfigError& error) {
  if (!follows_from_skipping(error.missing)) {
    lines_.append(count_++ == 0 ? "" : "\n").append(error.what());
    reported_as_missing_.insert(error.missing);
  }
  skipped.words.clear();
  const Position& at = error.position;
  if (!at.directive_offset || !skipped.places.emplace(*at.file, *at.directive_offset).second) return false;
  if (count_ < most_problems && Clock::now() - started_ < longest_search) return true;
  lines_ += "\nthere may be more problems";
  return false;
}

void ProblemList::throw_if_any() const {
  if (count_ > 0) throw ConfigError{lines_};
}

}  // namespace sluice
