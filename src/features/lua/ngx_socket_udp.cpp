// The bindings of ngx.socket.udp, whose sockets are cosockets too.
#include "features/lua/cosocket_call.hpp"
#include "sluice/net/datagram.hpp"

namespace sluice::features::lua {
namespace {

class DatagramChannel final : public Channel {
 public:
  explicit DatagramChannel(Loop& loop) : socket(loop) {}

  Task<Io> read(Duration timeout) override { return socket.receive(input(), timeout); }
  Task<Io> write(std::string_view data, Duration /*timeout*/) override { co_return socket.send(data); }
  std::string failure() const override { return socket.failure(); }
  bool survives_failures() const override { return true; }

  DatagramSocket socket;
};

Task<int> connect_to_peer(LightThread& thread, Cosocket& socket, HostPort peer) {
  socket.close();
  Cosocket::BusyGuard busy{socket, Cosocket::Operation::connect};
  ScriptRun& run = thread.run;
  std::optional<Endpoint> endpoint = peer.endpoint();
  if (!endpoint) {
    const Resolved resolved = co_await resolve(run.vm().loop(), peer.host, run.location.resolver);
    if (resolved.addresses.empty())
      co_return push_all(thread.results, nil, peer.host + " could not be resolved: " + resolved.failure);
    endpoint = {resolved.addresses[0], peer.port};
  }
  const auto channel = std::make_shared<DatagramChannel>(run.vm().loop());
  const Io result = channel->socket.connect(*endpoint, socket.local_address ? &*socket.local_address : nullptr);
  if (result != Io::ok) co_return push_all(thread.results, nil, channel->cause_of(result));
  socket.attach(run.context, channel);
  busy.completed = true;
  co_return push_all(thread.results, 1);
}

int set_peer(lua_State* state) {
  const CosocketCall call{state, true, true};
  if (call.is_busy()) return push_all(state, nil, call.error());
  const std::optional<HostPort> peer = HostPort::parse(text_at(state, 2), 0);
  if (!peer) return refuse_address(state);
  return await_task(state, call.run, [&](LightThread& thread) { return connect_to_peer(thread, call.socket, *peer); });
}

}  // namespace

void open_udp_sockets(lua_State* state) { register_functions(state, {{"socket_set_peer", set_peer}}); }

}  // namespace sluice::features::lua
