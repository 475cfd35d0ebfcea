#include "features/otel/traceparent.hpp"

#include <random>

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace sluice::features::otel {
namespace {

TEST(TraceParent, ReadsWhatIsWrittenAndRefusesAnyForeignByte) {
  std::mt19937_64 random{21};
  for (int round = 0; round < 2000; ++round) {
    const TraceParent written{{random(), random()}, random(), random() % 2 == 0};
    std::string text = fmt::format("00-{:016x}{:016x}-{:016x}-{:02x}", written.trace_id[0], written.trace_id[1],
                                   written.span_id, written.is_sampled ? 3 : 2);
    const TraceParent read = parse_traceparent(text).value_or(TraceParent{});
    ASSERT_EQ(std::tie(read.trace_id, read.span_id, read.is_sampled),
              std::tie(written.trace_id, written.span_id, written.is_sampled));
    ASSERT_TRUE(parse_traceparent("01" + text.substr(2) + "-more"));
    ASSERT_FALSE(parse_traceparent(text + "-more"));
    ASSERT_FALSE(parse_traceparent("ff" + text.substr(2)));
    char& changed = text[random() % text.size()];
    changed = changed == '-' ? '0' : "-gA +"[random() % 5];
    ASSERT_FALSE(parse_traceparent(text)) << text;
  }
}

}  // namespace
}  // namespace sluice::features::otel
