#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace sluice::features::lua {

// Where in a socket's input one call to receive ends.
struct InputCut {
  enum class Kind { exactly, at_most, line, all, until };
  struct Place {
    std::size_t given;
    std::size_t consumed;
    bool reached_mark = false;
  };

  // Absent if more must come first. Each call's input must extend that of the call before.
  std::optional<Place> find_in(std::string_view input);

  Kind kind;
  std::size_t size = 0;  // for `until`, 0 is no limit
  std::string mark;
  bool gives_mark = false;
  std::size_t searched = 0;  // no mark starts before this
};

}  // namespace sluice::features::lua
