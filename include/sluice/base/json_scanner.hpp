#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace sluice {

// Reads JSON that arrives in pieces, in constant memory, and reports each string, number and boolean.
class JsonScanner {
 public:
  static constexpr std::size_t deepest = 128;
  static constexpr std::size_t longest_name = 64;

  struct Scalar {
    // The names of the members that lead here, cut to `longest_name`. An element of an array has an empty name.
    std::span<const std::string> path;
    std::string_view text;  // This is cut to the scanner's `longest_text`.
    std::size_t size;
    bool is_string;
  };
  using Visit = std::function<void(const Scalar&)>;

  JsonScanner(std::size_t longest_text, Visit visit);
  ~JsonScanner();

  // Gives false once the text is known not to be JSON. Whatever follows a whole document is ignored.
  bool feed(std::string_view piece);
  bool is_complete() const;
  // Prepares for another document.
  void reset();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sluice
