#pragma once

#include <initializer_list>
#include <stdexcept>
#include <type_traits>

#include "features/lua/script_run.hpp"

// Helpers for the C++ functions that Lua calls. The Lua files in api/ build `ngx` on those functions, and check most
// arguments.
namespace sluice::features::lua {

// Limits the size of buffered output, of one cosocket send or receive, and of what scripts add to a request.
inline constexpr std::size_t max_buffered_bytes = 64 * 1024 * 1024;

// A coroutine yields the address of this byte to say that its light thread is waiting for the event loop.
inline char wait_sentinel = 0;

// Waits until the thread is woken or the timeout passes, and returns no values to Lua.
Task<int> sleep_thread(LightThread& thread, Duration timeout);
// Joins the lines of a traceback, because the error log has one line for each message.
std::string on_one_line(std::string_view traceback);

// Each open_* function adds its bindings to the table on top of the stack.
void open_core(lua_State* state);
void open_threads(lua_State* state);
void open_time(lua_State* state);
void open_variables(lua_State* state);
void open_response(lua_State* state);
void open_logs(lua_State* state);
void open_timers(lua_State* state);
void open_request(lua_State* state);
void open_output(lua_State* state);
void open_location(lua_State* state);
void open_codecs(lua_State* state);
void open_regexes(lua_State* state);
void open_shared_dicts(lua_State* state);
void open_sockets(lua_State* state);
void open_udp_sockets(lua_State* state);
void open_request_body(lua_State* state);
void open_sql_sessions(lua_State* state);
void open_tls(lua_State* state);
void open_upstreams(lua_State* state);
void open_json(lua_State* state);
void open_bundled_modules(lua_State* state);
void open_sluice_module(lua_State* state);
void open_sluice_limits(lua_State* state);

// Adds functions to the table on top of the stack. A std::exception from any of them becomes a Lua error.
void register_functions(lua_State* state, std::initializer_list<luaL_Reg> functions);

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
int push_all(lua_State* state, const Values&... values) {
  (push(state, values), ...);
  return sizeof...(values);
}

// Pushes the headers as one array of alternating names and values.
inline int push_headers(lua_State* state, const Headers& headers) {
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

template <class T>
void set_field(lua_State* state, const char* name, const T& value) {
  push(state, value);
  lua_setfield(state, -2, name);
}

inline std::string_view text_at(lua_State* state, int index) {
  std::size_t size = 0;
  const char* text = luaL_checklstring(state, index, &size);
  return {text, size};
}

// The address in a `void *` of the FFI, which must not be null.
template <class T>
T* pointer_at(lua_State* state, int index) {
  constexpr int cdata = 10;
  T* pointer = lua_type(state, index) == cdata ? *static_cast<T* const*>(lua_topointer(state, index)) : nullptr;
  if (!pointer) throw std::runtime_error{"a pointer is expected"};
  return pointer;
}

// Clamps any number, even NaN, to an integer that is safe for arithmetic.
inline std::int64_t integer_at(lua_State* state, int index) {
  constexpr double largest = 9e15;
  const double number = luaL_checknumber(state, index);
  return static_cast<std::int64_t>(number >= -largest ? std::min(number, largest) : -largest);
}

inline Duration milliseconds_at(lua_State* state, int index) {
  return std::clamp(Duration{integer_at(state, index)}, Duration{0}, forever);
}

// The content of a userdata. Checking the tag is much quicker than looking up a metatable by name.
template <class T>
struct Tagged {
  static inline char type = 0;
  const char* tag;
  T object;
};

// Pushes a userdata that holds a T, which the collector destroys.
template <class T>
T& push_object(lua_State* state, T object = {}) {
  void* memory = lua_newuserdata(state, sizeof(Tagged<T>));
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
  auto* tagged = new (memory) Tagged<T>{&Tagged<T>::type, std::move(object)};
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

// Appends a value as ngx.print() writes it. If `is_strict`, nested arrays may hold only strings and numbers.
void append_value(std::string& out, lua_State* state, int index, bool is_strict, int depth = 0);

class Phases {
 public:
  constexpr Phases(std::initializer_list<Phase> phases) {
    for (const Phase phase : phases) bits_ |= 1U << static_cast<int>(phase);
  }
  constexpr bool contains(Phase phase) const { return (bits_ >> static_cast<int>(phase) & 1U) != 0; }
  constexpr Phases operator|(Phases other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  unsigned bits_ = 0;
};

inline constexpr Phases output_phases{Phase::server_rewrite, Phase::rewrite, Phase::access, Phase::content};
inline constexpr Phases handshake_phases{Phase::ssl_client_hello, Phase::ssl_certificate};
inline constexpr Phases yieldable_phases = output_phases | handshake_phases | Phases{Phase::timer};

// These return the running script. They throw if no script is running, or if it lacks the required phase or request.
ScriptRun& current_run(lua_State* state);
ScriptRun& require_phase(lua_State* state, Phases phases);
ScriptRun& require_request(lua_State* state);
// Throws unless the variable exists and is writable. The result is valid until the next variable is looked up.
const Variable& assignable_variable(const ScriptRun& run, std::string_view name);

// Yields to the event loop, through any coroutines that the script created. The caller must return the result at once.
int yield_to_loop(lua_State* state);
int yield_unless_done(lua_State* state, LightThread& thread, Task<int> task);

// Starts a task by calling `begin` with the running thread, and returns the task's results to Lua when the task ends.
template <class Begin>
int await_task(lua_State* state, ScriptRun& run, Begin begin) {
  const Vm::MemoryLimitSuspension no_memory_limit{run.vm()};
  LightThread& thread = *run.vm().running();
  thread.wait = {};
  thread.results = state;
  return yield_unless_done(state, thread, begin(thread));
}

}  // namespace sluice::features::lua
