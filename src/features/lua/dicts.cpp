#include "features/lua/native.hpp"
#include "features/lua/shared_dict.hpp"

// Each function takes a dictionary, and most then a key. A state that only repeats init_by_lua is told that its changes
// were made, since the first state has made them.
namespace sluice::features::lua {
namespace {

SharedDict& dict_of(lua_State* state) {
  luaL_checktype(state, 1, LUA_TLIGHTUSERDATA);
  return *static_cast<SharedDict*>(lua_touserdata(state, 1));
}

bool changes_nothing(lua_State* state) { return Vm::of(state).repeats_init(); }

std::optional<SharedDict::Item> item_at(lua_State* state, int index) {
  switch (lua_type(state, index)) {
    case LUA_TBOOLEAN: return lua_toboolean(state, index) != 0;
    case LUA_TNUMBER: return lua_tonumber(state, index);
    case LUA_TSTRING: return std::string{text_at(state, index)};
    default: return std::nullopt;
  }
}

// The value, the refusal, whether others were evicted, the flags, and whether it is stale.
int give_result(lua_State* state, const SharedDict::Result& result) {
  if (result.value) {
    std::visit([state](const auto& value) { push(state, value); }, *result.value);
  } else {
    lua_pushnil(state);
  }
  const auto refusal = result.refusal.empty() ? std::nullopt : std::optional{result.refusal};
  return 1 + give(state, refusal, result.evicted, static_cast<std::int32_t>(result.flags), result.is_stale);
}

int get(lua_State* state) {
  return give_result(state, dict_of(state).get(text_at(state, 2), lua_toboolean(state, 3) != 0));
}

int store(lua_State* state) {
  if (changes_nothing(state)) return give_result(state, {});
  return give_result(state, dict_of(state).store(text_at(state, 2), item_at(state, 3), milliseconds_at(state, 4),
                                                 static_cast<std::uint32_t>(integer_at(state, 5)),
                                                 static_cast<SharedDict::Condition>(integer_at(state, 6)),
                                                 lua_toboolean(state, 7) != 0));
}

int increment(lua_State* state) {
  const double amount = changes_nothing(state) ? 0 : luaL_checknumber(state, 3);
  const auto first = lua_isnil(state, 4) ? std::nullopt : std::optional{luaL_checknumber(state, 4)};
  return give_result(state, dict_of(state).increment(text_at(state, 2), amount, first, milliseconds_at(state, 5)));
}

int length(lua_State* state) { return give_result(state, dict_of(state).length(text_at(state, 2))); }

int push_item(lua_State* state) {
  if (changes_nothing(state)) return length(state);
  return give_result(
      state, dict_of(state).push(text_at(state, 2), item_at(state, 3).value_or(false), lua_toboolean(state, 4) != 0));
}

int pop_item(lua_State* state) {
  if (changes_nothing(state)) return give_result(state, {});
  return give_result(state, dict_of(state).pop(text_at(state, 2), lua_toboolean(state, 3) != 0));
}

int time_left(lua_State* state) {
  const std::optional<Duration> left = dict_of(state).time_left(text_at(state, 2));
  return left ? give(state, static_cast<double>(left->count()) / 1000) : give(state, nil, "not found");
}

int set_lifetime(lua_State* state) {
  return give(state,
              changes_nothing(state) || dict_of(state).set_lifetime(text_at(state, 2), milliseconds_at(state, 3)));
}

int expire_all(lua_State* state) {
  if (!changes_nothing(state)) dict_of(state).expire_all();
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

void open_dicts(lua_State* state) {
  offer(state, {{"dict_get", get},
                {"dict_store", store},
                {"dict_increment", increment},
                {"dict_push", push_item},
                {"dict_pop", pop_item},
                {"dict_length", length},
                {"dict_time_left", time_left},
                {"dict_set_lifetime", set_lifetime},
                {"dict_expire_all", expire_all},
                {"dict_drop_expired", [](lua_State* s) { return give(s, dict_of(s).drop_expired(integer_at(s, 2))); }},
                {"dict_keys", list_keys},
                {"dict_capacity", [](lua_State* s) { return give(s, dict_of(s).capacity()); }},
                {"dict_free_space", [](lua_State* s) { return give(s, dict_of(s).free_space()); }}});
  lua_newtable(state);
  for (const auto& [name, dict] : Vm::of(state).program().dicts) {
    lua_pushlightuserdata(state, dict.get());
    lua_setfield(state, -2, name.c_str());
  }
  lua_setfield(state, -2, "dicts");
}

}  // namespace sluice::features::lua
