#include "pipeline/reply_buffer.hpp"

#include <random>

#include <gtest/gtest.h>

#include "unit/support/fake_clock.hpp"
#include "unit/support/fake_request.hpp"

namespace sluice {
namespace {

TEST(ReplyBuffer, AClientThatKeepsUpGetsEachPieceAtOnce) {
  FakeRequest request;
  const ReplyBuffering limits{.folder = request.folder};
  request.exchange.reply.enable_buffering(limits);
  EXPECT_FALSE(request.exchange.reply.write("event", false).running());
  EXPECT_EQ(request.stream.received, "event");
}

TEST(ReplyBuffer, AWriteWaitsOnlyBrieflyForASlowClientAndFailsOnceItHasGone) {
  FakeClock clock;
  FakeRequest request;
  const ReplyBuffering limits{.folder = request.folder};
  ReplyWriter& reply = request.exchange.reply;
  reply.enable_buffering(limits);
  request.stream.is_reading = false;
  const Task<bool> first = reply.write("one", false);
  clock.advance(request.loop(), Duration{49});
  EXPECT_TRUE(first.running());
  clock.advance(request.loop(), Duration{1});
  EXPECT_TRUE(request.finish(first));
  EXPECT_FALSE(reply.write("two", false).running());
  request.stream.start_reading(false);
  EXPECT_FALSE(request.finish(reply.write("three", true)));
}

TEST(ReplyBuffer, WhateverTheBoundsAndTheClientsPaceTheReplyArrivesWholeAndInOrder) {
  FakeClock clock;
  std::minstd_rand random{14};
  for (int round = 0; round < 200; ++round) {
    FakeRequest request;
    request.folder->max_bytes = random() % 400;
    const ReplyBuffering limits{random() % 30, random() % 200, request.folder};
    ReplyWriter& reply = request.exchange.reply;
    reply.enable_buffering(limits);
    std::string sent;
    for (int left = 40; left > 0; --left) {
      std::string piece(random() % 20, static_cast<char>('A' + left));
      sent += piece;
      if (random() % 4 == 0) request.stream.is_reading = false;
      const Task<bool> writing = reply.write(piece, left == 1);
      while (writing.running()) {
        if (random() % 50 == 0) request.stream.start_reading();
        clock.advance(request.loop(), Duration{10});
      }
      ASSERT_TRUE(writing.result());
      piece.assign(piece.size(), '?');
    }
    request.stream.start_reading();
    request.finish(reply.buffer()->drain());
    ASSERT_EQ(request.stream.received, sent) << "round " << round;
    ASSERT_TRUE(request.stream.has_ended);
  }
}

}  // namespace
}  // namespace sluice
