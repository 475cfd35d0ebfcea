#include "features/lua/binding.hpp"
#include "features/lua/shared_dict.hpp"

// The bindings of ngx.shared. Each takes a dictionary, and most also take a key. When a VM only repeats init_by_lua,
// its writes are skipped and reported as successful, because the first VM has already made them.
namespace sluice::features::lua {
namespace {

SharedDict& dict_of(lua_State* state) {
  luaL_checktype(state, 1, LUA_TLIGHTUSERDATA);
  return *static_cast<SharedDict*>(lua_touserdata(state, 1));
}

bool skips_writes(lua_State* state) { return Vm::of(state).repeats_init(); }

std::optional<SharedDict::Item> item_at(lua_State* state, int index) {
  switch (lua_type(state, index)) {
    case LUA_TBOOLEAN: return lua_toboolean(state, index) != 0;
    case LUA_TNUMBER: return lua_tonumber(state, index);
    case LUA_TSTRING: return std::string{text_at(state, index)};
    default: return std::nullopt;
  }
}

// Pushes the value, the error, whether other entries were evicted, the flags, and whether the value is stale.
int push_result(lua_State* state, const SharedDict::Result& result) {
  if (result.value) {
    std::visit([state](const auto& value) { push(state, value); }, *result.value);
  } else {
    lua_pushnil(state);
  }
  const auto error = result.error.empty() ? std::nullopt : std::optional{result.error};
  return 1 + push_all(state, error, result.evicted, static_cast<std::int32_t>(result.flags), result.is_stale);
}

int get(lua_State* state) {
  return push_result(state, dict_of(state).get(text_at(state, 2), lua_toboolean(state, 3) != 0));
}

int store(lua_State* state) {
  if (skips_writes(state)) return push_result(state, {});
  return push_result(state, dict_of(state).store(text_at(state, 2), item_at(state, 3), milliseconds_at(state, 4),
                                                 static_cast<std::uint32_t>(integer_at(state, 5)),
                                                 static_cast<SharedDict::Condition>(integer_at(state, 6)),
                                                 lua_toboolean(state, 7) != 0));
}

int increment(lua_State* state) {
  const double amount = skips_writes(state) ? 0 : luaL_checknumber(state, 3);
  const auto initial = lua_isnil(state, 4) ? std::nullopt : std::optional{luaL_checknumber(state, 4)};
  return push_result(state, dict_of(state).increment(text_at(state, 2), amount, initial, milliseconds_at(state, 5)));
}

int length(lua_State* state) { return push_result(state, dict_of(state).length(text_at(state, 2))); }

int push_item(lua_State* state) {
  if (skips_writes(state)) return length(state);
  return push_result(
      state, dict_of(state).push(text_at(state, 2), item_at(state, 3).value_or(false), lua_toboolean(state, 4) != 0));
}

int pop_item(lua_State* state) {
  if (skips_writes(state)) return push_result(state, {});
  return push_result(state, dict_of(state).pop(text_at(state, 2), lua_toboolean(state, 3) != 0));
}

int remaining_ttl(lua_State* state) {
  const std::optional<Duration> left = dict_of(state).remaining_ttl(text_at(state, 2));
  return left ? push_all(state, static_cast<double>(left->count()) / 1000) : push_all(state, nil, "not found");
}

int set_ttl(lua_State* state) {
  return push_all(state, skips_writes(state) || dict_of(state).set_ttl(text_at(state, 2), milliseconds_at(state, 3)));
}

int expire_all(lua_State* state) {
  if (!skips_writes(state)) dict_of(state).expire_all();
  return 0;
}

int list_keys(lua_State* state) {
  const std::vector<std::string> keys = dict_of(state).keys(integer_at(state, 2));
  lua_createtable(state, static_cast<int>(keys.size()), 0);
  int count = 0;
  for (const std::string& key : keys) {
    push(state, key);
    lua_rawseti(state, -2, ++count);
  }
  return 1;
}

}  // namespace

void open_shared_dicts(lua_State* state) {
  register_functions(state, {{"dict_get", get},
                             {"dict_store", store},
                             {"dict_increment", increment},
                             {"dict_push", push_item},
                             {"dict_pop", pop_item},
                             {"dict_length", length},
                             {"dict_ttl", remaining_ttl},
                             {"dict_set_ttl", set_ttl},
                             {"dict_expire_all", expire_all},
                             {"dict_drop_expired",
                              [](lua_State* s) { return push_all(s, dict_of(s).drop_expired(integer_at(s, 2))); }},
                             {"dict_keys", list_keys},
                             {"dict_capacity", [](lua_State* s) { return push_all(s, dict_of(s).capacity()); }},
                             {"dict_free_space", [](lua_State* s) { return push_all(s, dict_of(s).free_space()); }}});
  lua_newtable(state);
  for (const auto& [name, dict] : Vm::of(state).config().dicts) {
    lua_pushlightuserdata(state, dict.get());
    lua_setfield(state, -2, name.c_str());
  }
  lua_setfield(state, -2, "dicts");
}

}  // namespace sluice::features::lua
