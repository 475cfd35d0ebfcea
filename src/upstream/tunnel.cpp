#include "upstream/tunnel.hpp"

namespace sluice::upstream {
namespace {

constexpr std::size_t room = 16 * 1024;

class Tunnel {
 public:
  Tunnel(Worker& worker, Duration idle_timeout)
      : worker_(worker), idle_timeout_(idle_timeout), end_(worker.loop(), [this] { completion_.complete(true); }) {
    end_.set(idle_timeout_);
    worker_.count_tunnel(1);
  }
  ~Tunnel() { worker_.count_tunnel(-1); }

  Pending<bool>& ended() { return ended_; }

  // The timer ends the tunnel, because a task must not cause its own destruction.
  Task<> pump(Stream& from, Buffer& input, Stream& to, std::uint64_t& count, bool may_half_close) {
    Io result = Io::ok;
    while (result == Io::ok || result == Io::would_block) {
      if (!input.empty()) {
        result = co_await to.write(input.text(), {}, forever);
        if (result != Io::ok) break;
        count += input.text().size();
        if (!ending_) end_.set(idle_timeout_);
      }
      input.reset(0);  // The buffer is freed, because most tunnels are idle most of the time.
      result = co_await from.readable(forever);
      if (result == Io::ok) result = from.try_read(input, room);
    }
    if (result == Io::closed) to.shutdown_output();
    if (result == Io::closed && may_half_close) co_return;
    ending_ = true;
    end_.set(Duration{0});
  }

 private:
  Worker& worker_;
  Duration idle_timeout_;
  Pending<bool> ended_;
  Completion<bool> completion_{ended_};
  Timer end_;
  bool ending_ = false;
};

}  // namespace

Task<> tunnel(Exchange& exchange, RawClient client, Connection& upstream, Duration idle_timeout) {
  Tunnel both_ways{*exchange.worker, idle_timeout};
  const Task<> up = both_ways.pump(client.stream, client.input, upstream.stream, exchange.bytes.received, true);
  const Task<> down = both_ways.pump(upstream.stream, upstream.input, client.stream, exchange.bytes.body_sent, false);
  co_await both_ways.ended();
  exchange.bytes.sent += exchange.bytes.body_sent;
}

}  // namespace sluice::upstream
