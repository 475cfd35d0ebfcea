#pragma once

#include <initializer_list>
#include <stdexcept>
#include <type_traits>

#include "features/lua/run.hpp"

// What the functions that Lua calls are written with. The files in api/ build `ngx` on them, and check most arguments.
namespace sluice::features::lua {

// The most that is held of a reply, of what a socket sends or reads at once, or of a request's changes.
inline constexpr std::size_t largest_text = 64 * 1024 * 1024;

// Its address is what a coroutine yields when its thread waits.
inline char waiting_mark = 0;

// Waits until the thread is woken, or for the timeout.
Task<int> park(Thread& thread, Duration timeout);
// The log keeps one line for each message.
std::string on_one_line(std::string_view traceback);

// Each adds its functions to the table on top of the stack.
void open_runs(lua_State* state);
void open_logs(lua_State* state);
void open_timers(lua_State* state);
void open_request(lua_State* state);
void open_replies(lua_State* state);
void open_captures(lua_State* state);
void open_codecs(lua_State* state);
void open_regexes(lua_State* state);
void open_dicts(lua_State* state);
void open_sockets(lua_State* state);
void open_gateway(lua_State* state);

// Does that. A std::exception from one of the functions becomes a Lua error.
void offer(lua_State* state, std::initializer_list<luaL_Reg> functions);

inline void push(lua_State* state, std::nullopt_t /*nothing*/) { lua_pushnil(state); }

template <class T>
void push(lua_State* state, const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    lua_pushboolean(state, value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    lua_pushnumber(state, static_cast<double>(value));
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    const std::string_view text = value;
    lua_pushlstring(state, text.data(), text.size());
  } else if (value) {
    push(state, *value);
  } else {
    lua_pushnil(state);
  }
}

inline constexpr std::nullopt_t nil = std::nullopt;

template <class... Values>
int give(lua_State* state, const Values&... values) {
  (push(state, values), ...);
  return sizeof...(values);
}

// As one array of names and values in turn.
inline int give_fields(lua_State* state, const Headers& headers) {
  lua_createtable(state, static_cast<int>(2 * headers.size()), 0);
  int count = 0;
  for (const Field& field : headers) {
    for (const std::string_view text : {field.name, field.value}) {
      push(state, text);
      lua_rawseti(state, -2, ++count);
    }
  }
  return 1;
}

inline std::string_view text_at(lua_State* state, int index) {
  std::size_t size = 0;
  const char* text = luaL_checklstring(state, index, &size);
  return {text, size};
}

// Any number, NaN too, becomes one that is safe to do arithmetic on.
inline std::int64_t integer_at(lua_State* state, int index) {
  constexpr double largest = 9e15;
  const double number = luaL_checknumber(state, index);
  return static_cast<std::int64_t>(number >= -largest ? std::min(number, largest) : -largest);
}

inline Duration milliseconds_at(lua_State* state, int index) {
  return std::clamp(Duration{integer_at(state, index)}, Duration{0}, forever);
}

// A userdata's content. Checking its tag is much quicker than looking up a metatable by name.
template <class T>
struct Tagged {
  static inline char type = 0;
  const char* tag;
  T object;
};

// Pushes a userdata that holds a T, which the collector destroys.
template <class T>
T& push_object(lua_State* state, T object = {}) {
  void* place = lua_newuserdata(state, sizeof(Tagged<T>));
  lua_pushlightuserdata(state, &Tagged<T>::type);
  lua_rawget(state, LUA_REGISTRYINDEX);
  if (lua_isnil(state, -1)) {
    lua_pop(state, 1);
    lua_newtable(state);
    lua_pushcfunction(state, [](lua_State* s) {
      auto* tagged = static_cast<Tagged<T>*>(lua_touserdata(s, 1));
      if (std::exchange(tagged->tag, nullptr)) tagged->object.~T();
      return 0;
    });
    lua_setfield(state, -2, "__gc");
    lua_pushlightuserdata(state, &Tagged<T>::type);
    lua_pushvalue(state, -2);
    lua_rawset(state, LUA_REGISTRYINDEX);
  }
  auto* tagged = new (place) Tagged<T>{&Tagged<T>::type, std::move(object)};
  lua_setmetatable(state, -2);
  return tagged->object;
}

template <class T>
T& object_at(lua_State* state, int index) {
  auto* tagged = static_cast<Tagged<T>*>(lua_touserdata(state, index));
  if (!tagged || lua_objlen(state, index) != sizeof(Tagged<T>) || tagged->tag != &Tagged<T>::type)
    throw std::runtime_error{"bad self"};
  return tagged->object;
}

// Appends a value as ngx.print() writes it, with nested arrays. If `is_strict`, they may hold only strings and numbers.
void append_value(std::string& out, lua_State* state, int index, bool is_strict, int depth = 0);

class Phases {
 public:
  constexpr Phases(std::initializer_list<Phase> phases) {
    for (const Phase phase : phases) bits_ |= 1U << static_cast<int>(phase);
  }
  constexpr bool contain(Phase phase) const { return (bits_ >> static_cast<int>(phase) & 1U) != 0; }

 private:
  unsigned bits_ = 0;
};

inline constexpr Phases answering_phases{Phase::rewrite, Phase::access, Phase::content};
inline constexpr Phases waiting_phases{Phase::rewrite, Phase::access, Phase::content, Phase::timer};

// These throw where there is none, or the phase is another.
Run& current_run(lua_State* state);
Run& run_in(lua_State* state, Phases phases);
Run& request_run(lua_State* state);
// Throws if there is none. Valid until the next variable is looked up.
const Variable& assignable_variable(const Run& run, std::string_view name);

// Yields to the event loop, through any coroutines of the script's own. Return its result at once.
int suspend(lua_State* state);
int wait_for(lua_State* state, Thread& thread, Task<int> task);

// Calls `begin` with the thread for a task, and gives Lua that task's results, now or once it has ended.
template <class Begin>
int wait_on(lua_State* state, Run& run, Begin begin) {
  const Vm::Leniency leniency{run.vm()};
  Thread& thread = *run.vm().running();
  thread.wait = {};
  thread.results = state;
  return wait_for(state, thread, begin(thread));
}

}  // namespace sluice::features::lua
