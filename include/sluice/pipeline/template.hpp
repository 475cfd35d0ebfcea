#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

class Exchange;

// A variable's value. An absent value differs from an empty value only in logs, which show "-". The text must last as
// long as the request.
using Value = std::optional<std::string_view>;
using VariableReader = std::function<Value(Exchange&)>;

// What a value comes from, as a set of the bits below.
using Sources = unsigned;

namespace source {
inline constexpr Sources token = 1 << 0;
inline constexpr Sources api_key = 1 << 1;
inline constexpr Sources auth_request = 1 << 2;
inline constexpr Sources password = 1 << 9;
inline constexpr Sources authentication = token | api_key | auth_request | password;
inline constexpr Sources script = 1 << 3;    // Lua that runs before the content sets the value.
inline constexpr Sources decision = 1 << 4;  // A rate limit or a sale decides the value.
inline constexpr Sources reply = 1 << 5;
inline constexpr Sources credential = 1 << 6;  // The value is a secret that the client sent.
inline constexpr Sources query = 1 << 7;       // The value holds the whole query, which may hold a credential.
inline constexpr Sources json = 1 << 8;        // The value comes from the body, read as JSON.
inline constexpr Sources unlogged = 1 << 10;   // A log that is being replayed does not show the value.
// These sources change while a request is being served.
inline constexpr Sources late = authentication | script | decision | reply;
}  // namespace source

// A member of a JSON body. The text of a string has no quotes, and the text of any other value is JSON.
struct JsonMember {
  enum class Type { missing, null, boolean, number, string, structure };

  Type type = Type::missing;
  std::string_view text;
};

struct Variable {
  // Makes a variable that is empty until its sources have acted.
  static Variable given_by(Sources sources, VariableReader read) {
    return {.read = std::move(read), .sources = sources, .empty_without = sources};
  }

  VariableReader read;
  std::function<void(Exchange&, std::string_view)> write;  // This is empty unless the variable can be assigned.
  bool needs_body = false;
  bool is_volatile = false;  // A volatile variable is computed on every read.
  Sources sources = 0;       // The value may come from any of these sources.
  Sources empty_without = 0;
  // Reads the value as a backend would, where that differs from nginx. Throws BadInput if backends would disagree.
  VariableReader read_exact;
  // Only $json_FIELD has this reader. It throws BadInput if the body is not a JSON object.
  std::function<JsonMember(Exchange&)> read_json;
  std::string name;  // The variable table fills in the name.
};

// Text with variables in it, compiled by Loader::compile().
class Template {
 public:
  struct Part {
    std::string literal;
    const Variable* variable = nullptr;
    bool is_capture = false;  // The part is one of $1 to $9.
  };

  Template() = default;
  explicit Template(std::vector<Part> parts) : parts_(std::move(parts)) {}

  // The result lasts as long as the request.
  std::string_view render(Exchange& exchange) const;

  // Renders text that is to be stored. A $json_FIELD that is an object or an array is rendered as JSON. Throws BadInput
  // if a $json_FIELD is used and the body is not JSON.
  std::string_view render_for_storage(Exchange& exchange) const;
  // The text, if it holds no variable.
  std::optional<std::string_view> constant() const;
  const std::vector<Part>& parts() const { return parts_; }
  // The variable, if the text is nothing else.
  const Variable* sole_variable() const { return parts_.size() == 1 ? parts_[0].variable : nullptr; }
  // The combined sources of all the template's variables.
  Sources sources() const;

 private:
  std::vector<Part> parts_;
};

}  // namespace sluice
