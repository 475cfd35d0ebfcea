#pragma once

#include "sluice/pipeline/exchange.hpp"

namespace sluice {

// While it lasts, it is given what Exchange::stream() would have sent. Taps end in the reverse order of their making.
class ReplyTap {
 public:
  explicit ReplyTap(Exchange& exchange)
      : exchange_(exchange),
        outer_(std::exchange(exchange.tap_, this)),
        head_passed_(std::exchange(exchange.head_sent_, false)) {}
  ReplyTap(const ReplyTap&) = delete;
  ReplyTap& operator=(const ReplyTap&) = delete;
  // If nothing was passed on, another reply can be given.
  virtual ~ReplyTap() {
    exchange_.tap_ = outer_;
    exchange_.head_sent_ = head_passed_;
  }

  // By the first call, Exchange::response has the head.
  virtual Task<bool> write(std::string_view piece, bool last) = 0;

 protected:
  Exchange& exchange() const { return exchange_; }
  Task<bool> pass_on(std::string_view piece, bool last) {
    head_passed_ = exchange_.head_sent_ = true;
    return outer_ ? outer_->write(piece, last) : exchange_.send(piece, last);
  }

 private:
  Exchange& exchange_;
  ReplyTap* outer_;
  bool head_passed_;
};

}  // namespace sluice
