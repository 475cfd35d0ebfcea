#include <gtest/gtest.h>

#include "unit/support/fake_request.hpp"

namespace sluice {
namespace {

class Body : public testing::Test {
 protected:
  Body() {
    request.exchange.request.chunked = true;
    request.route.settings.body_buffer_size = 4;
  }
  // The rest of the body, or the label of the error that ends it.
  std::string read_all() {
    std::string all;
    for (BodyPiece piece; !piece.last; all += piece.data) {
      piece = request.finish(body.read());
      if (piece.error) return std::string{piece.error->label};
    }
    return all;
  }

  FakeRequest request;
  RequestBody& body = request.exchange.body;
};

TEST_F(Body, OneThatIsLargerThanItsBufferGoesToAFileAndCanBeReadAgain) {
  request.stream.to_send = {{"abc"}, {"def"}, {"g", true}};
  EXPECT_FALSE(request.finish(body.buffer()));
  EXPECT_EQ(body.size(), 7U);
  EXPECT_FALSE(body.text());
  EXPECT_EQ(*request.folder->bytes_in_use, 7U);
  EXPECT_EQ(read_all(), "abcdefg");
  EXPECT_TRUE(body.rewind());
  EXPECT_EQ(read_all(), "abcdefg");
  EXPECT_FALSE(request.finish(body.load()));
  EXPECT_EQ(body.text(), "abcdefg");
}

TEST_F(Body, AStreamedOneCannotBeReadAgainUnlessItCameInOnePiece) {
  request.stream.to_send = {{"ab"}, {"cd", true}, {"whole", true}};
  EXPECT_EQ(read_all(), "abcd");
  EXPECT_FALSE(body.rewind());
  EXPECT_EQ(request.finish(body.load()).value_or(errors::internal).label, "body_lost");
  body.reset();
  EXPECT_EQ(read_all(), "whole");
  EXPECT_TRUE(body.rewind());
  EXPECT_EQ(read_all(), "whole");
}

TEST_F(Body, ACancelledReaderLeavesAnErrorAndNeverAShortBody) {
  request.stream.to_send = {{"ab"}};
  EXPECT_TRUE(body.buffer().running());
  request.stream.to_send = {{"cd", true}};
  EXPECT_EQ(read_all(), "body_lost");
  EXPECT_FALSE(body.rewind());
}

TEST_F(Body, OneThatPassesTheDiskBoundFails) {
  request.folder->max_bytes = 5;
  request.stream.to_send = {{"abcdef", true}};
  EXPECT_EQ(request.finish(body.buffer()).value_or(errors::internal).status, 507);
  EXPECT_EQ(*request.folder->bytes_in_use, 0U);
}

TEST_F(Body, AViewOutlastsTheReplacementOfItsBody) {
  request.stream.to_send = {{"a body that is too long for a short string", true}};
  EXPECT_FALSE(request.finish(body.load()));
  const std::string_view old_text = body.text().value_or("");
  body.replace("new");
  EXPECT_EQ(old_text, "a body that is too long for a short string");
  EXPECT_EQ(request.exchange.request.content_length, 3U);
}

}  // namespace
}  // namespace sluice
