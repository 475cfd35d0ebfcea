#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_cipher_ctx_st;

namespace sluice::features::shortlink {

// Six or more Base62 characters.
std::string sequential_code(std::uint64_t number);

// Gives each number another code of the same length, which tells nothing of its neighbours' without the key.
class Permutation {
 public:
  explicit Permutation(std::string_view key);

  std::string code(std::uint64_t number) const;

 private:
  std::uint64_t mix(int round, std::size_t length, std::uint64_t half) const;

  std::shared_ptr<evp_cipher_ctx_st> cipher_;
};

}  // namespace sluice::features::shortlink
