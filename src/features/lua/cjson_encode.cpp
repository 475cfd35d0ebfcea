// cjson.encode as OpenResty has it. Debian's cjson cannot mark a table as an array.
#include <cmath>

#include "features/lua/binding.hpp"

namespace sluice::features::lua {
namespace {

// The address of this byte is the value of cjson.empty_array.
char empty_array = 0;

// These are the arguments of encode().
enum Index { value_index = 1, options_index, array_metatable_index, empty_array_metatable_index };

class Encoder {
 public:
  explicit Encoder(lua_State* state) : state_(state) {
    int position = 0;
    for (int* option : {&max_depth_, &precision_, &invalid_numbers_, &converts_sparse_, &sparse_ratio_, &sparse_safe_,
                        &empty_is_object_, &escapes_slash_, &skips_unsupported_}) {
      lua_rawgeti(state, options_index, ++position);
      *option = static_cast<int>(lua_tonumber(state, -1));
      lua_pop(state, 1);
    }
  }

  // Appends the value on top of the stack. Returns false if it has been left out.
  bool append(int depth) {
    const int type = lua_type(state_, -1);
    if (type == LUA_TSTRING) {
      append_string(text_at(state_, -1));
    } else if (type == LUA_TNUMBER) {
      append_number(lua_tonumber(state_, -1));
    } else if (type == LUA_TBOOLEAN) {
      text += lua_toboolean(state_, -1) != 0 ? "true" : "false";
    } else if (type == LUA_TTABLE) {
      append_table(depth + 1);
    } else if (type == LUA_TNIL || (type == LUA_TLIGHTUSERDATA && !lua_touserdata(state_, -1))) {
      text += "null";
    } else if (lua_touserdata(state_, -1) == &empty_array) {
      text += "[]";
    } else {
      if (skips_unsupported_ == 0) fail(-1, "type not supported");
      return false;
    }
    if (text.size() > Vm::of(state_).config().max_memory)
      throw std::invalid_argument{"the text is larger than lua_max_memory"};
    return true;
  }

  std::string text;

 private:
  [[noreturn]] void fail(int index, std::string_view cause) const {
    throw std::invalid_argument{fmt::format("Cannot serialise {}: {}", luaL_typename(state_, index), cause)};
  }

  void append_string(std::string_view rest) {
    static constexpr ByteSet special = ByteSet{}.with_range(0, 31).with("\"\\/\x7f");
    constexpr std::string_view named = "\"\\/\b\f\n\r\t";
    text += '"';
    for (std::size_t plain = special.find_in(rest); plain < rest.size(); plain = special.find_in(rest)) {
      text += rest.substr(0, plain);
      const char byte = rest[plain];
      const std::size_t name = named.find(byte);
      if (byte != '/' || escapes_slash_ != 0) text += '\\';
      name == std::string_view::npos ? text += fmt::format("u{:04x}", static_cast<int>(byte))
                                     : text += R"("\/bfnrt)"[name];
      rest.remove_prefix(plain + 1);
    }
    text.append(rest) += '"';
  }

  void append_number(double number) {
    enum { refused, written, null };
    if (std::isfinite(number)) {
      std::array<char, 32> digits;
      text.append(digits.data(),
                  std::to_chars(digits.begin(), digits.end(), number, std::chars_format::general, precision_).ptr);
    } else if (invalid_numbers_ == refused) {
      fail(-1, "must not be NaN or Infinity");
    } else {
      text += invalid_numbers_ == null ? "null" : std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
    }
  }

  bool has_metatable(int index) const {
    if (lua_getmetatable(state_, -1) == 0) return false;
    const bool is_same = lua_rawequal(state_, -1, index) != 0;
    lua_pop(state_, 1);
    return is_same;
  }

  // The result is absent if the table is to be an object.
  std::optional<int> array_length() const {
    if (has_metatable(array_metatable_index)) return lua_objlen(state_, -1);
    double last = 0;
    double count = 0;
    for (lua_pushnil(state_); lua_next(state_, -2) != 0; lua_pop(state_, 1), ++count) {
      const double key = lua_type(state_, -2) == LUA_TNUMBER ? lua_tonumber(state_, -2) : 0;
      last = std::max(last, key);
      if (key >= 1 && key <= std::numeric_limits<int>::max() && key == std::floor(key)) continue;
      lua_pop(state_, 2);
      return std::nullopt;
    }
    const bool is_sparse = sparse_ratio_ > 0 && last > count * sparse_ratio_ && last > sparse_safe_;
    if (is_sparse && converts_sparse_ == 0) fail(-1, "excessively sparse array");
    if (is_sparse || (count == 0 && empty_is_object_ != 0 && !has_metatable(empty_array_metatable_index)))
      return std::nullopt;
    return static_cast<int>(last);
  }

  // Ends an element whose value is on top of the stack, and whose text began at `start`.
  void finish_element(std::size_t start, int depth) {
    append(depth) ? text.push_back(',') : text.resize(start);
    lua_pop(state_, 1);
  }

  void append_table(int depth) {
    constexpr int deepest = 2000;
    if (depth > std::min(max_depth_, deepest) || lua_checkstack(state_, 4) == 0)
      throw std::invalid_argument{fmt::format("Cannot serialise, excessive nesting ({})", depth)};
    const std::optional<int> length = array_length();
    text += length ? '[' : '{';
    for (int i = 0; i < length.value_or(0); ++i) {
      lua_rawgeti(state_, -1, i + 1);
      finish_element(text.size(), depth);
    }
    if (!length) lua_pushnil(state_);
    while (!length && lua_next(state_, -2) != 0) {
      const std::size_t start = text.size();
      append_name();
      finish_element(start, depth);
    }
    if (text.back() == ',') text.pop_back();
    text += length ? ']' : '}';
  }

  void append_name() {
    if (lua_type(state_, -2) == LUA_TSTRING) {
      append_string(text_at(state_, -2));
    } else {
      if (lua_type(state_, -2) != LUA_TNUMBER) fail(-2, "table key must be a number or string");
      text += '"';
      append_number(lua_tonumber(state_, -2));
      text += '"';
    }
    text += ':';
  }

  lua_State* state_;
  int max_depth_, precision_, invalid_numbers_, converts_sparse_, sparse_ratio_, sparse_safe_, empty_is_object_,
      escapes_slash_, skips_unsupported_;
};

// The options are a list of numbers, in the order in which Encoder reads them. Returns the text, or nil and a message.
int encode(lua_State* state) {
  Encoder encoder{state};
  lua_pushvalue(state, value_index);
  try {
    encoder.append(0);
  } catch (const std::invalid_argument& error) {
    lua_settop(state, 0);
    return push_all(state, nil, error.what());
  }
  return push_all(state, encoder.text);
}

}  // namespace

void open_json(lua_State* state) {
  register_functions(state, {{"encode_json", encode}});
  lua_pushlightuserdata(state, &empty_array);
  lua_setfield(state, -2, "empty_array");
}

}  // namespace sluice::features::lua
