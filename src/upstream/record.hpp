#pragma once

#include <span>
#include <string_view>

#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::upstream {

// What the $proxy_ and $upstream_ variables tell of one request. The addresses and statuses of retries are listed
// with commas, as in nginx. The times count from the start of the first attempt.
struct Record {
  // Attempts made before an internal redirect stay listed, ahead of a colon.
  void begin(std::string_view new_host, bool is_secure);
  void add_attempt(std::string_view address, int status, Arena& arena);
  void keep_fields(const Headers& headers, Arena& arena);

  std::string_view host;
  bool secure = false;
  std::string_view separator;
  std::string_view addresses;
  std::string_view statuses;
  std::span<const Field> fields;
  Headers trailers;
  std::uint64_t body_bytes = 0;
  Instant started;
  Instant connected;
  Instant head_received;
  Instant finished;
};

void declare_variables(Registry& registry);

}  // namespace sluice::upstream
