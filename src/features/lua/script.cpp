#include "features/lua/script.hpp"

#include <array>
#include <lua.hpp>

#include <fmt/core.h>

#include "sluice/base/files.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t largest_script = 16 * 1024 * 1024;

// `start` is the position of the code. Lua's message quotes the code, so the message is withheld if the code may hold a
// secret.
void check_syntax(const std::string& code, Position start, bool may_be_secret) {
  const std::unique_ptr<lua_State, void (*)(lua_State*)> state{luaL_newstate(), lua_close};
  if (!state) throw std::bad_alloc{};
  if (luaL_loadbuffer(state.get(), code.data(), code.size(), "=") == 0) return;
  std::string_view message = lua_tostring(state.get(), -1);
  if (message.starts_with(':')) {
    message.remove_prefix(1);
    start.line += parse_integer<int>(take_until(message, ':')).value_or(1) - 1;
  }
  start.fail(may_be_secret ? "Lua syntax error" : fmt::format("Lua syntax error: {}", trim(message)));
}

}  // namespace

std::string_view name_of(Phase phase) {
  constexpr std::array names{
      "init",   "init_worker", "exit_worker", "ssl_client_hello", "ssl_certificate", "set", "server_rewrite", "rewrite",
      "access", "content",     "balancer",    "header_filter",    "body_filter",     "log", "timer"};
  return names[static_cast<std::size_t>(phase)];
}

Chunk Chunk::of_file(const std::filesystem::path& path) {
  return {'@' + path.lexically_normal().string(), read_text_file(path, largest_script)};
}

Script::Script(const Directive& directive, Phase its_phase, std::size_t its_number, Loader& loader)
    : phase(its_phase), number(its_number), label(fmt::format("{} at {}", directive.name, directive.position.text())) {
  const Argument& source = directive[phase == Phase::set ? 1 : 0];
  if (!directive.name.ends_with("_file")) {
    check_syntax(source.text(), directive.position, !source.expansions().empty());
    chunk = {'@' + std::filesystem::path{*directive.position.file}.filename().string(), source.text(),
             directive.position.line};
    return;
  }
  const bool serves_requests = has_request(phase);
  if (serves_requests) file = loader.compile(source);
  if (file && !file->constant()) return;
  try {
    chunk = Chunk::of_file(loader.path(source));
  } catch (const std::system_error& error) {
    const std::string message = fmt::format("cannot read \"{}\": {}", source.shown(), error.code().message());
    if (!serves_requests || error.code() != std::errc::no_such_file_or_directory) source.fail(message);
    loader.warn(directive, message);  // nginx also starts when the file is missing.
    return;
  }
  if (!source.expansions().empty()) chunk->name = '@' + source.shown();
  check_syntax(chunk->code, {std::make_shared<const std::string>(chunk->name.substr(1)), 1}, false);
}

}  // namespace sluice::features::lua
