#pragma once

#include <span>

#include <boost/container/small_vector.hpp>

#include "sluice/base/arena.hpp"
#include "sluice/base/clock.hpp"
#include "sluice/http/message.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::upstream {

// What the $upstream_ variables tell of one request. As in nginx, they list its tries with commas, and put a colon
// where an internal redirect led to another upstream.
struct Record {
  struct Try {
    std::string_view address;
    int status = 0;
    bool starts_upstream = false;
    Instant started;
    Instant connected;
    Instant head_received;
    Instant finished;
    std::uint64_t body_bytes = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
  };

  void begin_upstream(Instant now);
  void begin_next_try(Instant now);
  Try& latest() { return tries.back(); }
  void keep_fields(const Headers& headers, Arena& arena);

  boost::container::small_vector<Try, 1> tries;
  std::span<const Field> fields;
  Headers trailers;
};

void declare_variables(Registry& registry);

}  // namespace sluice::upstream
