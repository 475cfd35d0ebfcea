#pragma once

#include "features/lua/cosocket_pool.hpp"
#include "features/lua/receive_pattern.hpp"
#include "features/lua/script_run.hpp"
#include "sluice/net/x509.hpp"

namespace sluice::features::lua {

// The object behind ngx.socket.tcp(), ngx.socket.udp() and ngx.req.socket(). An open cosocket belongs to one request or
// timer, and is closed when that owner ends. Each task pushes its results for Lua and returns their number.
class Cosocket : public std::enable_shared_from_this<Cosocket> {
 public:
  enum class State { ready, closed, busy_connecting, busy_reading, busy_writing };

  enum class Operation { connect, write, read };

  // Marks the cosocket as busy with one operation, and keeps it alive meanwhile.
  class BusyGuard {
   public:
    BusyGuard(Cosocket& socket, Operation operation);
    BusyGuard(const BusyGuard&) = delete;
    ~BusyGuard();

    bool completed = false;

   private:
    std::shared_ptr<Cosocket> socket_;
    bool& is_busy_;
  };

  struct Destination {
    HostPort server;
    std::string pool;
    std::optional<std::size_t> pool_size;
    std::optional<std::size_t> backlog;
    // This opens a connection that is not plain TCP. On failure, it pushes the results and returns their number.
    std::function<Task<int>(LightThread&, CosocketConnection&, Duration timeout)> open;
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

  void attach(RequestContext& owner, std::shared_ptr<Channel> channel);
  // Returns null unless the cosocket is open, and has a connection that a pool could keep.
  std::shared_ptr<CosocketConnection> connection() const {
    return std::dynamic_pointer_cast<CosocketConnection>(channel_);
  }
  Duration timeout_of(Operation operation, const LocationConfig& location) const;
  bool has_other_owner(const RequestContext& context) const { return owner_ && owner_ != &context; }
  // Says whether an operation that reads, writes or does both can start now.
  State state_for(bool reads, bool writes) const;

  // There is a timeout for each Operation. A 0 selects the matching lua_socket_*_timeout directive.
  std::array<Duration, 3> timeouts{};
  std::optional<LocalAddress> local_address;
  std::optional<TlsIdentity> client_certificate;

 private:
  Task<int> dial(LightThread& thread, CosocketConnection& connection, const HostPort& server, Duration timeout);

  std::shared_ptr<Channel> channel_;
  RequestContext* owner_ = nullptr;
  std::size_t index_in_owner_ = 0;  // This is the cosocket's index in `owner_->sockets`.
  std::string host_;
  std::array<bool, 3> is_busy_with_{};
};

}  // namespace sluice::features::lua
