#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

class Exchange;

// Absent differs from empty only in logs, which show it as "-". The text must last as long as the request.
using Value = std::optional<std::string_view>;
using VariableReader = std::function<Value(Exchange&)>;

struct Variable {
  VariableReader read;
  std::function<void(Exchange&, std::string_view)> write;  // empty unless it can be assigned
  bool needs_body = false;
  bool names_user = false;  // no other user can give it the same value
};

// Text with variables in it, compiled by Loader::compile().
class Template {
 public:
  struct Part {
    std::string literal;
    const Variable* variable = nullptr;
    bool is_capture = false;  // $1 to $9
  };

  Template() = default;
  explicit Template(std::vector<Part> parts) : parts_(std::move(parts)) {}

  // The result lasts as long as the request.
  std::string_view render(Exchange& exchange) const;

  // The text, if it holds no variable.
  std::optional<std::string_view> constant() const;
  const std::vector<Part>& parts() const { return parts_; }

 private:
  std::vector<Part> parts_;
};

}  // namespace sluice
