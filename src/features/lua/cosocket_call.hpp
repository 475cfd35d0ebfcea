#pragma once

#include "features/lua/binding.hpp"
#include "features/lua/cosocket.hpp"

namespace sluice::features::lua {

using CosocketHandle = std::shared_ptr<Cosocket>;

// A call of a binding whose first argument is a cosocket.
struct CosocketCall {
  CosocketCall(lua_State* state, bool reads, bool writes)
      : run(require_phase(state, yieldable_phases)),
        socket(*object_at<CosocketHandle>(state, 1)),
        socket_state(socket.state_for(reads, writes)) {
    if (socket.has_other_owner(run.context)) throw std::runtime_error{"bad request"};
  }

  bool is_ready() const { return socket_state == Cosocket::State::ready; }
  bool is_busy() const { return !is_ready() && socket_state != Cosocket::State::closed; }
  std::string_view error() const {
    constexpr std::array texts{"", "closed", "socket busy connecting", "socket busy reading", "socket busy writing"};
    return texts[static_cast<std::size_t>(socket_state)];
  }

  ScriptRun& run;
  Cosocket& socket;
  Cosocket::State socket_state;
};

inline std::optional<std::size_t> count_at(lua_State* state, int index) {
  return lua_isnoneornil(state, index) ? std::nullopt : std::optional<std::size_t>{integer_at(state, index)};
}

// Reads the address, the pool's name, and optionally the pool's size and backlog, which follow the cosocket. The result
// is absent if the address is malformed.
inline std::optional<Cosocket::Destination> destination_at(lua_State* state) {
  std::optional<HostPort> server = HostPort::parse(text_at(state, 2), 0);
  if (!server) return std::nullopt;
  return Cosocket::Destination{std::move(*server), std::string{text_at(state, 3)}, count_at(state, 4),
                               count_at(state, 5)};
}

inline int refuse_address(lua_State* state) {
  return push_all(state, nil, fmt::format("failed to parse host name \"{}\"", text_at(state, 2)));
}

}  // namespace sluice::features::lua
