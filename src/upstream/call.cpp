#include "upstream/call.hpp"

#include <fmt/core.h>

namespace sluice::upstream {
namespace {

constexpr Error bad_gateway{502, "bad_gateway", "the upstream gave no valid reply", Fault::upstream};
constexpr Error gateway_timeout{504, "gateway_timeout", "the upstream did not answer in time", Fault::upstream};
constexpr Error overloaded{503, "overloaded", "the gateway has run out of descriptors or memory", Fault::gateway};

}  // namespace

Failure Failure::invalid(std::string_view cause) {
  return {Kind::invalid_head, fmt::format("invalid reply: {}", cause)};
}

Failure Failure::of(Io result, std::string_view doing, const Stream& stream) {
  return {result == Io::timed_out ? Kind::timeout : Kind::error, fmt::format("{}: {}", doing, stream.describe(result))};
}

const Error& Failure::error() const {
  return kind == Kind::out_of_resources ? overloaded : kind == Kind::timeout ? gateway_timeout : bad_gateway;
}

}  // namespace sluice::upstream
