#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace sluice::features::consumers {

struct IssuedKey {
  std::string id;
  std::string digest;
  std::int64_t created_at = 0;
  std::int64_t expires_at = 0;  // This is 0 for a key that never expires.
};

struct Consumer {
  // Reads a record, which is JSON. The result is absent if it is damaged.
  static std::optional<Consumer> parse(std::string_view name, std::string_view record);
  std::string record() const;
  // What the admin API shows, which has no digests.
  nlohmann::json described() const;
  // Changes what a PUT mentions. Throws BadInput.
  void apply(const nlohmann::json& changes);

  std::string name;
  std::string plan;
  std::map<std::string, std::string, std::less<>> meta;
  bool disabled = false;
  std::int64_t created_at = 0;
  std::vector<IssuedKey> keys;
};

// Throws BadInput unless the text may be a consumer's name.
void check_name(std::string_view name);

}  // namespace sluice::features::consumers
