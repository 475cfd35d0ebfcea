#pragma once

#include <string>
#include <vector>

#include "sluice/base/text.hpp"

namespace sluice::features::sub_filter {

struct Substitution {
  std::string_view sought;
  std::string_view replacement;
};

// Replaces texts, in any letter case, in a body that arrives in pieces. Where several start at the same place, the one
// that is listed first wins. The result does not depend on how the body is split.
class Replacer {
 public:
  Replacer(std::vector<Substitution> substitutions, bool once);

  // Adds the next piece. It must stay valid until take() returns false.
  void feed(std::string_view piece, bool last);
  // Appends what is known of the result. Returns true if it stopped because `out` has reached `most` bytes.
  bool take(std::string& out, std::size_t most);

 private:
  std::vector<Substitution> substitutions_;
  bool once_;
  ByteSet first_bytes_;
  std::string held_;  // The last piece ended with this text, which may be the start of a match.
  std::string_view rest_;
  bool is_last_ = false;
};

}  // namespace sluice::features::sub_filter
