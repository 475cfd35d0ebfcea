#pragma once

#include <string>
#include <string_view>

#include "sluice/base/text.hpp"

namespace sluice {

inline constexpr std::size_t longest_sale_id = 128;

// A sale's waiting room uses the sale's hash tag, so that one script can read both on Cluster.
inline std::string sale_hash_tag(std::string_view sale) {
  static constexpr ByteSet unsafe_in_tag = ByteSet{}.with("{}%");
  std::string tag = "{";
  append_percent_encoded(tag, sale, unsafe_in_tag);
  return tag + '}';
}

inline std::string sale_key_start(const std::string& prefix, std::string_view sale) {
  return prefix + "sale:1:" + sale_hash_tag(sale) + ':';
}

}  // namespace sluice
