#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace sluice {

// The properties of a user's Redis command that decide whether and where it can be sent.
struct UserCommand {
  // `word_at` is called only for the words that decide what Redis does.
  static UserCommand examine(std::size_t word_count, const std::function<std::string_view(std::size_t)>& word_at);

  // This says why the command cannot share a connection with other requests, and is empty if it can.
  std::string_view refusal_reason;
  std::size_t key_at = 1;  // Cluster routes the command by the word at this index.
};

}  // namespace sluice
