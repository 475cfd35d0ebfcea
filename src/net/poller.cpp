#include "net/poller.hpp"

#include <sys/epoll.h>

#include <array>
#include <span>

#include <boost/smart_ptr/intrusive_ptr.hpp>

#include "sluice/base/descriptor.hpp"
#include "sluice/base/log.hpp"

namespace sluice {
namespace {

constexpr int events_per_look = 256;
constexpr int looks_per_turn = 4;

int new_epoll() {
  const int descriptor = ::epoll_create1(EPOLL_CLOEXEC);
  if (descriptor < 0) throw_errno("cannot make an event loop");
  return descriptor;
}

}  // namespace

Poller::Poller(boost::asio::io_context& context, std::function<bool()> is_gathering, std::function<void()> end_turn)
    : epoll_(context.get_executor(), new_epoll()),
      is_gathering_(std::move(is_gathering)),
      end_turn_(std::move(end_turn)) {
  wait();
}

void Poller::watch(int descriptor, std::uint32_t events, Target& target, bool is_new) {
  epoll_event request{events | EPOLLET, {.ptr = &target}};
  if (::epoll_ctl(epoll_.native_handle(), is_new ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, descriptor, &request) != 0) {
    throw_errno("cannot wait for a socket");
  }
}

void Poller::forget(int descriptor) { ::epoll_ctl(epoll_.native_handle(), EPOLL_CTL_DEL, descriptor, nullptr); }

void Poller::wait() {
  epoll_.async_wait(decltype(epoll_)::wait_read, [this](const boost::system::error_code& closed) {
    if (closed) return;
    is_in_turn_ = true;
    for (int looks = 1; deliver() && is_gathering_() && looks < looks_per_turn;) ++looks;
    is_in_turn_ = false;
    end_turn_();
    wait();
  });
}

// Returns whether there were any events.
bool Poller::deliver() {
  std::array<epoll_event, events_per_look> storage;
  const int count = ::epoll_wait(epoll_.native_handle(), storage.data(), events_per_look, 0);
  const std::span events{storage.data(), static_cast<std::size_t>(std::max(count, 0))};
  for (const epoll_event& event : events) intrusive_ptr_add_ref(static_cast<Target*>(event.data.ptr));
  for (const epoll_event& event : events) {
    const boost::intrusive_ptr<Target> target{static_cast<Target*>(event.data.ptr), false};
    // Each event is reported only once, so an exception from one target must not lose the other targets' events.
    try {
      target->on_events(event.events);
    } catch (const std::exception& exception) {
      log(Level::alert, "an event could not be handled: {}", exception.what());
    }
  }
  return !events.empty();
}

}  // namespace sluice
