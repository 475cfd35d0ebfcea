#include "features/lua/script_run.hpp"

namespace sluice::features::lua {
namespace {

bool has_dot_dot(const std::filesystem::path& path) { return std::find(path.begin(), path.end(), "..") != path.end(); }

// Returns the script's path, or nothing if a variable would lead out of the folder that the configuration names.
std::optional<std::filesystem::path> file_of(const Script& script, Exchange& exchange) {
  const std::string_view rendered = script.file->render(exchange);
  if (script.file->constant()) return rendered;
  const std::string& fixed = script.file->parts().front().literal;
  const std::string_view chosen = rendered.substr(fixed.rfind('/') + 1);
  if (chosen.find('\0') != std::string_view::npos || has_dot_dot(chosen)) return std::nullopt;
  return rendered;
}

}  // namespace

// Leaves the compiled function or the error message on the main stack.
bool Vm::load(const Chunk& chunk) {
  const std::string code = std::string(chunk.first_line - 1, '\n') + chunk.code;
  if (luaL_loadbuffer(state(), code.data(), code.size(), chunk.name.c_str()) != 0) return false;
  lua_pushvalue(state(), -1);
  call_helper("guard_loops");
  lua_pop(state(), 1);
  return true;
}

std::optional<int> Vm::push(const Script& script, Exchange* exchange, lua_State* onto) {
  if (!script.chunk || (exchange && script.file && exchange->find<RequestContext>()->own_vm)) {
    const std::optional<int> status = push_file(script, *exchange);
    if (!status) lua_xmove(state(), onto, 1);
    return status;
  }
  if (script.number >= functions_.size() || &script != &config_->scripts[script.number]) {
    // The script is from an earlier configuration, whose VM has been released.
    load(*script.chunk);
    lua_xmove(state(), onto, 1);
    return std::nullopt;
  }
  int& function = functions_[script.number];
  if (function == LUA_NOREF) {
    load(*script.chunk);
    function = luaL_ref(state(), LUA_REGISTRYINDEX);
  }
  lua_rawgeti(onto, LUA_REGISTRYINDEX, function);
  return std::nullopt;
}

std::optional<int> Vm::push_file(const Script& script, Exchange& exchange) {
  const auto refuse = [&](int status, std::string_view cause) {
    exchange.log(Level::error, fmt::format("{} cannot load its file: {}", script.label, cause));
    return status;
  };
  const std::optional<std::filesystem::path> file = file_of(script, exchange);
  if (!file) return refuse(404, "a variable in the path holds \"..\" or a NUL byte");
  auto known = functions_by_file_.find(file->native());
  if (known == functions_by_file_.end()) {
    try {
      if (!load(Chunk::of_file(config_->prefix / *file))) {
        refuse(500, lua_tostring(state(), -1));
        lua_pop(state(), 1);
        return 500;
      }
    } catch (const std::system_error& error) {
      return refuse(error.code() == std::errc::no_such_file_or_directory ? 404 : 500, error.code().message());
    }
    if (functions_by_file_.size() == max_cached_names) return std::nullopt;
    known = functions_by_file_.emplace(file->native(), luaL_ref(state(), LUA_REGISTRYINDEX)).first;
  }
  lua_rawgeti(state(), LUA_REGISTRYINDEX, known->second);
  return std::nullopt;
}

}  // namespace sluice::features::lua
