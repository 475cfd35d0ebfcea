#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct evp_cipher_ctx_st;

namespace sluice::features::shortlink {

// Encodes a number as six or more Base62 characters.
std::string sequential_code(std::uint64_t number);

// Reverses sequential_code(). Returns nothing for text that sequential_code() never produces.
std::optional<std::uint64_t> sequential_number(std::string_view code);

// A keyed one-to-one mapping from numbers to codes. Without the key, one code reveals nothing about the next.
class Permutation {
 public:
  explicit Permutation(std::string_view key);

  std::string code(std::uint64_t number) const;
  std::optional<std::uint64_t> number(std::string_view code) const;

 private:
  std::uint64_t round_function(int round, std::size_t length, std::uint64_t half) const;

  std::shared_ptr<evp_cipher_ctx_st> cipher_;
};

}  // namespace sluice::features::shortlink
