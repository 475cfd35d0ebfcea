// The least that a server can do for a request: one read, one write, and no parsing. Usage: bare_loop PORT

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>

int main(int argc, char** argv) {
  constexpr std::string_view reply = "HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nhello, world\n";
  if (argc != 2) return 2;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const sockaddr_in address{AF_INET, htons(std::atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
  if (bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 || listen(listener, 512) != 0) {
    std::perror("bare_loop");
    return 1;
  }
  const int poller = epoll_create1(0);
  const auto watch = [poller](int descriptor, unsigned events) {
    epoll_event event{events, {.fd = descriptor}};
    epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &event);
  };
  watch(listener, EPOLLIN);
  std::array<epoll_event, 256> events{};
  std::array<char, 4096> request{};
  for (int count = 0; count >= 0; count = epoll_wait(poller, events.data(), events.size(), -1)) {
    for (const epoll_event& event : std::span{events}.first(count)) {
      const int descriptor = event.data.fd;
      if (descriptor == listener) {
        watch(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK), EPOLLIN | EPOLLET);
      } else if (recv(descriptor, request.data(), request.size(), 0) <= 0 ||
                 send(descriptor, reply.data(), reply.size(), MSG_NOSIGNAL) < 0) {
        close(descriptor);
      }
    }
  }
}
