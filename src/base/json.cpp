#include "sluice/base/json.hpp"

#include <nlohmann/json.hpp>

namespace sluice {
namespace {

constexpr int deepest_nesting = 32;

// The depth is checked here, because the library's own hook takes quadratic time on an array of objects.
bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size() && depth <= deepest_nesting; ++i) {
    if (text[i] == '"') in_string = !in_string;
    if (in_string) {
      i += text[i] == '\\' ? 1 : 0;
    } else if (text[i] == '[' || text[i] == '{') {
      ++depth;
    } else if (text[i] == ']' || text[i] == '}') {
      --depth;
    }
  }
  return depth > deepest_nesting;
}

}  // namespace

nlohmann::json parse_json(std::string_view text) {
  return nlohmann::json::parse(nests_too_deeply(text) ? "" : text, nullptr, false);
}

std::string json_text(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

nlohmann::json unless_zero(std::int64_t number) { return number == 0 ? nlohmann::json{} : nlohmann::json(number); }

}  // namespace sluice
