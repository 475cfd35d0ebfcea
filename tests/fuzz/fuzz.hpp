#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace sluice {

// Each fuzzer defines it.
void try_input(std::string_view input);

inline void require(bool holds) {
  if (!holds) std::abort();
}

}  // namespace sluice

// NOLINTNEXTLINE(misc-definitions-in-headers): each fuzzer is one file
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sluice::try_input({reinterpret_cast<const char*>(data), size});
  return 0;
}
