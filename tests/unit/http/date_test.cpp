#include "sluice/http/date.hpp"

#include <gtest/gtest.h>

namespace sluice {
namespace {

using namespace std::chrono_literals;

Duration wait_for(std::string_view value) {
  Headers fields;
  fields.add("Retry-After", value);
  return retry_after(fields);
}

TEST(RetryAfter, ATimeOfAnyLengthIsALongWait) {
  EXPECT_EQ(wait_for("120"), 120s);
  for (const char* value : {"2147483647", "2147483648", "99999999999999999999999", "Fri, 31 Dec 9999 23:59:59 GMT"})
    EXPECT_EQ(wait_for(value), 2147483647s) << value;
}

TEST(RetryAfter, ThePastAndNonsenseAreNoWait) {
  for (const char* value : {"", "-5", "soon", "1.5", "Thu, 01 Jan 2015 00:00:00 GMT"})
    EXPECT_EQ(wait_for(value), 0s) << value;
}

}  // namespace
}  // namespace sluice
