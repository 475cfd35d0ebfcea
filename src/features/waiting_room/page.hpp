#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "features/waiting_room/room_state.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/http/message.hpp"

namespace sluice::features::waiting_room {

// What a visitor who is not let in is told.
struct Notice {
  enum class Kind { waiting, not_open, paused, sold_out, ended, unavailable };

  Kind kind = Kind::waiting;
  std::int64_t position = 0;  // This is 0 for a visitor who has none yet.
  std::int64_t wait_seconds = 0;
  std::int64_t retry_seconds = 0;
  std::int64_t opens_at = 0;
  std::int64_t opens_in = 0;
  std::int64_t remaining = -1;
};

std::string_view name_of(Notice::Kind kind);

// An HTML page with placeholders such as {{position}}.
class Page {
 public:
  // This is the page inside the binary.
  Page();
  // Throws ConfigError, at `source`, for a placeholder that does not exist.
  Page(std::string_view text, const Argument& source);

  bool is_built_in() const { return is_built_in_; }
  std::string render(const Notice& notice, const Headers& request) const;

 private:
  struct Part {
    std::string text;
    int placeholder;  // This follows the text, unless it is -1.
  };

  // Returns the first placeholder that does not exist, or empty text.
  std::string parse(std::string_view text);

  std::vector<Part> parts_;
  bool is_built_in_ = false;
};

}  // namespace sluice::features::waiting_room
