#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct evp_cipher_ctx_st;

namespace sluice::features::shortlink {

// Six or more Base62 characters.
std::string sequential_code(std::uint64_t number);

// Its inverse. Absent for text that it never gives.
std::optional<std::uint64_t> sequential_number(std::string_view code);

// Gives each number another code of the same length, which tells nothing of its neighbours' without the key.
class Permutation {
 public:
  explicit Permutation(std::string_view key);

  std::string code(std::uint64_t number) const;
  std::optional<std::uint64_t> number(std::string_view code) const;

 private:
  std::uint64_t mix(int round, std::size_t length, std::uint64_t half) const;

  std::shared_ptr<evp_cipher_ctx_st> cipher_;
};

}  // namespace sluice::features::shortlink
