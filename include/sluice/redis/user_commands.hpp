#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace sluice {

// What Sluice needs to know of a Redis command that a user wrote.
struct UserCommand {
  // `word_at` is asked only for the words that decide what Redis does.
  static UserCommand examine(std::size_t word_count, const std::function<std::string_view(std::size_t)>& word_at);

  std::string_view objection;  // why it cannot share a connection with other requests' commands; empty if it can
  std::size_t key_at = 1;      // the word by which Cluster finds the node
};

}  // namespace sluice
