#include "support/json.hpp"

#include <nlohmann/json.hpp>

namespace sluice::test {

std::string json_at(std::string_view document, std::string_view pointer) {
  try {
    const auto root = nlohmann::json::parse(document);
    const auto& value = root.at(nlohmann::json::json_pointer{std::string{pointer}});
    return value.is_string() ? value.get<std::string>() : value.dump();
  } catch (const nlohmann::json::exception&) {
    return "(no such value in: " + std::string{document} + ")";
  }
}

}  // namespace sluice::test
