#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace sluice::features::lua {

// What one call to receive(), receiveany() or a receiveuntil() iterator reads from a cosocket's input.
struct ReceivePattern {
  enum class Kind { exactly, at_most, line, all, until, datagram };
  struct Match {
    std::size_t length;
    std::size_t consumed;
    bool reached_delimiter = false;
  };

  // Returns nothing if more input is needed. The input of each call must extend the input of the previous call.
  std::optional<Match> find_in(std::string_view input);

  Kind kind;
  std::size_t size = 0;  // With `until`, a size of 0 means no limit.
  std::string delimiter;
  bool inclusive = false;
  std::size_t searched = 0;  // No delimiter starts before this offset.
};

}  // namespace sluice::features::lua
