#include "config/expansion.hpp"

#include <cstdlib>

#include <fmt/core.h>

#include "sluice/base/files.hpp"
#include "sluice/base/text.hpp"

namespace sluice {
namespace {

constexpr std::size_t largest_file = 1024 * 1024;

std::string environment_value(const std::string& name, const Position& position) {
  const char* value = std::getenv(name.c_str());
  if (!value) position.fail(fmt::format("the environment variable \"{}\" is not set", name));
  return value;
}

std::string file_value(const std::string& name, const Position& position, const std::filesystem::path& prefix) {
  try {
    std::string value = read_text_file(prefix / name, largest_file);
    value.erase(value.find_last_not_of("\r\n") + 1);
    return value;
  } catch (const std::system_error& error) {
    position.fail(fmt::format("cannot read \"{}\": {}", name, error.code().message()));
  }
}

}  // namespace

Argument expand(const Directive& directive, const Token& word, const std::filesystem::path& prefix) {
  std::string text;
  std::vector<Argument::Expansion> expansions;
  for (std::string_view rest = word.text; !rest.empty();) {
    const bool from_environment = rest.starts_with("${env:");
    if (!from_environment && !rest.starts_with("${file:")) {
      text += rest[0];
      rest.remove_prefix(1);
      continue;
    }
    if (rest.find('}') == std::string_view::npos) word.position.fail(R"(a "${" has no closing "}")");
    const std::string source{take_until(rest, '}')};
    const std::string name = source.substr(source.find(':') + 1);
    const std::string value =
        from_environment ? environment_value(name, word.position) : file_value(name, word.position, prefix);
    expansions.push_back({text.size(), value.size(), source + '}'});
    text += value;
  }
  return {directive, word.position, std::move(text), std::move(expansions)};
}

}  // namespace sluice
