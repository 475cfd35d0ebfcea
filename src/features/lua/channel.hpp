#pragma once

#include "sluice/base/buffer.hpp"
#include "sluice/base/text.hpp"
#include "sluice/net/stream.hpp"

namespace sluice::features::lua {

// What a cosocket reads and writes: a connection, a request's body, or datagrams. Pending operations share ownership of
// it, so a script may close the cosocket at any time.
class Channel {
 public:
  virtual ~Channel() = default;

  virtual Buffer& input() { return input_; }
  // Appends to input().
  virtual Task<Io> read(Duration timeout) = 0;
  virtual Task<Io> write(std::string_view /*data*/, Duration /*timeout*/) { co_return Io::closed; }
  // The cause of the latest Io::failed.
  virtual std::string failure() const = 0;
  // Whether a failed read or write leaves the channel usable.
  virtual bool survives_failures() const { return false; }

  // The text that a script gets for a result other than Io::ok.
  std::string cause_of(Io result) const {
    return result == Io::timed_out ? "timeout" : result == Io::closed ? "closed" : lower_case(failure());
  }

  bool can_read = true;
  bool can_write = true;

 private:
  Buffer input_;
};

class StreamChannel : public Channel {
 public:
  virtual Stream& stream() const = 0;

  Task<Io> read(Duration timeout) override {
    constexpr std::size_t least_room = 4096;
    return stream().read(input(), std::max(least_room, input().text().size()), timeout);
  }
  Task<Io> write(std::string_view data, Duration timeout) override { return stream().write(data, {}, timeout); }
  std::string failure() const override { return stream().describe(Io::failed); }
};

}  // namespace sluice::features::lua
