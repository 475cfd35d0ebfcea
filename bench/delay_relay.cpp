// Relays TCP connections on loopback, and holds what the clients send for a fixed time, as a distant network would.
// Usage: delay_relay PORT TARGET_PORT MICROSECONDS

#include <array>
#include <chrono>
#include <deque>
#include <iostream>
#include <memory>
#include <string>
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>

namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;

// One direction of a connection.
class Pipe : public std::enable_shared_from_this<Pipe> {
 public:
  Pipe(std::shared_ptr<tcp::socket> from, std::shared_ptr<tcp::socket> to, Clock::duration delay)
      : from_(std::move(from)), to_(std::move(to)), delay_(delay), timer_(from_->get_executor()) {}

  void read() {
    from_->async_read_some(asio::buffer(input_), [this, self = shared_from_this()](error_code error, std::size_t size) {
      if (error) return to_->close();
      held_.emplace_back(Clock::now() + delay_, std::string{input_.data(), size});
      if (held_.size() == 1) send_when_due();
      read();
    });
  }

 private:
  void send_when_due() {
    timer_.expires_at(held_.front().first);
    timer_.async_wait([this, self = shared_from_this()](error_code error) {
      asio::write(*to_, asio::buffer(held_.front().second), error);
      held_.pop_front();
      if (!held_.empty()) send_when_due();
    });
  }

  std::shared_ptr<tcp::socket> from_;
  std::shared_ptr<tcp::socket> to_;
  Clock::duration delay_;
  asio::steady_timer timer_;
  std::array<char, 64 * 1024> input_{};
  std::deque<std::pair<Clock::time_point, std::string>> held_;
};

void accept_next(tcp::acceptor& acceptor, const tcp::endpoint& target, Clock::duration delay) {
  acceptor.async_accept([&acceptor, target, delay](error_code, tcp::socket accepted) {
    const auto client = std::make_shared<tcp::socket>(std::move(accepted));
    const auto server = std::make_shared<tcp::socket>(acceptor.get_executor());
    server->connect(target);
    for (const auto& socket : {client, server}) socket->set_option(tcp::no_delay{true});
    std::make_shared<Pipe>(client, server, delay)->read();
    std::make_shared<Pipe>(server, client, Clock::duration{0})->read();
    accept_next(acceptor, target, delay);
  });
}

tcp::endpoint loopback(const char* port) {
  return {asio::ip::address_v4::loopback(), static_cast<std::uint16_t>(std::stoi(port))};
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 4) {
    std::cerr << "usage: delay_relay PORT TARGET_PORT MICROSECONDS\n";
    return 2;
  }
  asio::io_context context{1};
  tcp::acceptor acceptor{context, loopback(arguments[1])};
  accept_next(acceptor, loopback(arguments[2]), std::chrono::microseconds{std::stoi(arguments[3])});
  context.run();
}
