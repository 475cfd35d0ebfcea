#include "features/lua/binding.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/http/date.hpp"

// The bindings for the cached clock and HTTP dates.
namespace sluice::features::lua {
namespace {

int milliseconds(lua_State* state) {
  std::optional<std::int64_t>& cached = Vm::of(state).cached_time_ms;
  if (!cached)
    cached = static_cast<std::int64_t>(InitReplay::same_as_first_run(static_cast<double>(unix_time<Duration>())));
  return push_all(state, *cached);
}

int update_time(lua_State* state) {
  Vm::of(state).cached_time_ms.reset();
  return 0;
}

}  // namespace

void open_time(lua_State* state) {
  register_functions(state,
                     {{"http_date", [](lua_State* s) { return push_all(s, http_date(integer_at(s, 1))); }},
                      {"parse_http_date", [](lua_State* s) { return push_all(s, parse_http_date(text_at(s, 1))); }},
                      {"milliseconds", milliseconds},
                      {"update_time", update_time}});
}

}  // namespace sluice::features::lua
