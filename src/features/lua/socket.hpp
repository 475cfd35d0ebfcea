#pragma once

#include "features/lua/input_cut.hpp"
#include "features/lua/run.hpp"
#include "features/lua/socket_pools.hpp"

namespace sluice::features::lua {

// What ngx.socket.tcp() makes. While it is open it belongs to one request or timer, whose end closes it. Its tasks give
// their results to Lua.
class Socket : public std::enable_shared_from_this<Socket> {
 public:
  struct Destination {
    HostPort server;
    std::string pool;
    std::optional<std::size_t> pool_size;
    std::optional<std::size_t> backlog;
  };

  Socket() = default;
  Socket(const Socket&) = delete;
  ~Socket() { close(); }

  Task<int> connect(Thread& thread, Destination destination);
  Task<int> shake_hands(Thread& thread, TlsContext tls, std::string name);
  Task<int> send(Thread& thread, std::string data);
  // Gives 0 results, unless what is wanted has arrived already.
  int receive_at_once(lua_State* state, InputCut& cut);
  Task<int> receive(Thread& thread, InputCut cut);
  void keep_alive(Duration timeout, std::size_t pool_size);
  void close();

  // Null if it is closed.
  const Link* link() const { return link_.get(); }
  bool is_foreign_to(const Context& context) const { return owner_ && owner_ != &context; }
  // Why a call that needs these directions must be refused; empty if it need not.
  std::string_view obstacle(bool reads, bool writes) const;

  // 0 stands for the block's setting.
  Duration connect_timeout{};
  Duration send_timeout{};
  Duration read_timeout{};

 private:
  class Busy;

  void adopt(Context& owner, std::shared_ptr<Link> link);

  std::shared_ptr<Link> link_;
  Context* owner_ = nullptr;
  std::size_t place_ = 0;  // among the owner's sockets
  std::string host_;
  bool is_connecting_ = false;
  bool is_reading_ = false;
  bool is_writing_ = false;
};

}  // namespace sluice::features::lua
