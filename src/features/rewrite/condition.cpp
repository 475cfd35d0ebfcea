#include "features/rewrite/condition.hpp"

#include <sys/stat.h>

namespace sluice::features::rewrite {
namespace {

// A parenthesis may be a word of its own, or part of the word beside it.
std::vector<Argument> words_inside(const Directive& directive) {
  std::vector<Argument> words = directive.args;
  if (!words.front().text().starts_with('(') || !words.back().text().ends_with(')'))
    directive.fail(R"(the condition of "if" must be in parentheses)");
  words.front() = words.front().slice(1);
  words.back() = words.back().slice(0, words.back().text().size() - 1);
  if (directive.args.back() == ")") words.pop_back();
  if (!words.empty() && words.front() == "") words.erase(words.begin());
  if (words.empty() || words.size() > 3) directive.fail(R"("if" takes one condition, such as ($name = value))");
  return words;
}

}  // namespace

void Condition::define(const Directive& directive, Loader& loader) {
  const std::vector<Argument> words = words_inside(directive);
  if (words.size() == 3 && words[1].text().find('~') != std::string::npos)
    loader.regex(words[2], words[1].text().ends_with('*'));
}

Condition::Condition(const Directive& directive, Loader& loader) : prefix_(loader.prefix()) {
  const std::vector<Argument> words = words_inside(directive);
  if (words.size() == 2) {
    constexpr Kind kinds[] = {Kind::file, Kind::folder, Kind::exists, Kind::executable};
    const std::size_t operator_index = words[0].one_of({"-f", "-d", "-e", "-x", "!-f", "!-d", "!-e", "!-x"});
    kind_ = kinds[operator_index % 4];
    negated_ = operator_index >= 4;
    subject_ = loader.compile(words[1]);
    return;
  }
  if (!words[0].text().starts_with('$')) words[0].fail_expecting("a variable");
  subject_ = loader.compile(words[0]);
  if (words.size() == 1 && subject_.parts().size() > 1)
    words[0].fail_expecting("one variable; an operator needs spaces around it");
  if (words.size() == 1) return;
  const std::size_t operator_index = words[1].one_of({"=", "~", "~*", "!=", "!~", "!~*"});
  negated_ = operator_index >= 3;
  kind_ = operator_index % 3 == 0 ? Kind::equal : Kind::pattern;
  has_groups_ = kind_ == Kind::pattern && words[2].text().find('(') != std::string::npos;
  if (kind_ == Kind::equal) other_ = loader.compile(words[2]);
  if (kind_ == Kind::pattern) pattern_ = loader.regex(words[2], operator_index % 3 == 2);
}

bool Condition::test(Exchange& exchange) const {
  const std::string_view subject = subject_.render(exchange);
  if (kind_ == Kind::truth) return !subject.empty() && subject != "0";
  if (kind_ == Kind::equal) return subject == other_.render(exchange);
  if (kind_ == Kind::pattern) return pattern_->match(subject, exchange);
  struct stat status {};
  if (subject.empty() || subject.find('\0') != std::string_view::npos ||
      ::stat((prefix_ / subject).c_str(), &status) != 0)
    return false;
  if (kind_ == Kind::executable) return (status.st_mode & S_IXUSR) != 0;
  return (kind_ != Kind::folder && S_ISREG(status.st_mode)) || (kind_ != Kind::file && S_ISDIR(status.st_mode));
}

}  // namespace sluice::features::rewrite
