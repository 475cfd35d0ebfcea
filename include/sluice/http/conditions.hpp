#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <string_view>
#include <vector>

#include "sluice/http/not_modified.hpp"

// These functions evaluate conditional and range requests. They do no I/O.
namespace sluice {

struct Validators {
  std::string_view etag;  // The ETag is empty if the file has none.
  std::time_t modified;
};

// Returns 412 or 304, or 200 if the request should proceed.
int judge_preconditions(const Headers& request, const Validators& file, ModifiedSince rule);
bool range_applies(const Headers& request, const Validators& file);

struct ByteRange {
  std::uint64_t first;
  std::uint64_t size;
  bool operator==(const ByteRange&) const = default;
};

// The result is absent if the whole file is to be sent, and empty if no range can be satisfied.
std::optional<std::vector<ByteRange>> parse_ranges(std::string_view field, std::uint64_t file_size);

}  // namespace sluice
