#pragma once

#include "features/lua/cosocket_pool.hpp"
#include "features/lua/receive_pattern.hpp"
#include "features/lua/script_run.hpp"

namespace sluice::features::lua {

// The object that ngx.socket.tcp() returns. An open cosocket belongs to one request or timer, and is closed when that
// owner ends. Each task pushes its results for Lua and returns their number.
class Cosocket : public std::enable_shared_from_this<Cosocket> {
 public:
  enum class State { ready, closed, busy_connecting, busy_reading, busy_writing };

  struct Destination {
    HostPort server;
    std::string pool;
    std::optional<std::size_t> pool_size;
    std::optional<std::size_t> backlog;
  };

  Cosocket() = default;
  Cosocket(const Cosocket&) = delete;
  ~Cosocket() { close(); }

  Task<int> connect(LightThread& thread, Destination destination);
  Task<int> ssl_handshake(LightThread& thread, TlsContext tls, std::string name);
  Task<int> send(LightThread& thread, std::string data);
  // Pushes the results and returns their number if the data has already arrived. Otherwise returns 0.
  int receive_buffered(lua_State* state, ReceivePattern& pattern);
  Task<int> receive(LightThread& thread, ReceivePattern pattern);
  void keep_alive(Duration timeout, std::size_t pool_size);
  void close();

  // Returns null if the cosocket is closed.
  const CosocketConnection* connection() const { return connection_.get(); }
  bool has_other_owner(const RequestContext& context) const { return owner_ && owner_ != &context; }
  // Says whether an operation that reads, writes or does both can start now.
  State state_for(bool reads, bool writes) const;

  // A timeout of 0 selects the matching lua_socket_*_timeout directive.
  Duration connect_timeout{};
  Duration send_timeout{};
  Duration read_timeout{};

 private:
  class BusyGuard;

  void attach(RequestContext& owner, std::shared_ptr<CosocketConnection> connection);

  std::shared_ptr<CosocketConnection> connection_;
  RequestContext* owner_ = nullptr;
  std::size_t index_in_owner_ = 0;  // This is the cosocket's index in `owner_->sockets`.
  std::string host_;
  bool is_connecting_ = false;
  bool is_reading_ = false;
  bool is_writing_ = false;
};

}  // namespace sluice::features::lua
