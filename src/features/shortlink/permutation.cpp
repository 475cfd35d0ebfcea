#include "features/shortlink/permutation.hpp"

#include <stdexcept>
#include <utility>

#include <boost/endian/conversion.hpp>
#include <openssl/evp.h>

#include "sluice/base/crypto.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr std::string_view digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
constexpr std::size_t shortest = 6;
constexpr std::size_t longest = 10;
constexpr int rounds = 10;

constexpr std::uint64_t codes_of_length(std::size_t length) {
  return length == 0 ? 1 : digits.size() * codes_of_length(length - 1);
}

std::size_t length_for(std::uint64_t number) {
  std::size_t length = shortest;
  while (length < longest && number >= codes_of_length(length)) ++length;
  return length;
}

std::string to_base62(std::uint64_t number, std::size_t length) {
  std::string code(length, '0');
  for (; length > 0; number /= digits.size()) code[--length] = digits[number % digits.size()];
  return code;
}

std::optional<std::uint64_t> from_base62(std::string_view code) {
  if (code.size() < shortest || code.size() > longest) return std::nullopt;
  std::uint64_t value = 0;
  for (const char c : code) {
    if (digits.find(c) == std::string_view::npos) return std::nullopt;
    value = value * digits.size() + digits.find(c);
  }
  return value;
}

}  // namespace

std::optional<std::uint64_t> sequential_number(std::string_view code) {
  const std::optional<std::uint64_t> number = from_base62(code);
  return number && length_for(*number) == code.size() ? number : std::nullopt;
}

std::string sequential_code(std::uint64_t number) { return to_base62(number, length_for(number)); }

Permutation::Permutation(std::string_view key) : cipher_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
  const std::string bytes = sha256(key);
  if (!cipher_ || EVP_EncryptInit_ex(cipher_.get(), EVP_aes_256_ecb(), nullptr,
                                     reinterpret_cast<const unsigned char*>(bytes.data()), nullptr) != 1) {
    throw std::runtime_error{"OpenSSL has no AES"};
  }
}

std::uint64_t Permutation::round_function(int round, std::size_t length, std::uint64_t half) const {
  unsigned char block[16] = {static_cast<unsigned char>(round), static_cast<unsigned char>(length)};
  boost::endian::store_little_u64(block + 8, half);
  int size = 0;
  EVP_EncryptUpdate(cipher_.get(), block, &size, block, sizeof block);
  return boost::endian::load_little_u64(block) >> 1;
}

// The permutation is a Feistel network over the code's two halves. Each round is reversible, so codes never collide.
std::string Permutation::code(std::uint64_t number) const {
  const std::size_t length = length_for(number);
  std::uint64_t left_range = codes_of_length(length / 2);
  std::uint64_t right_range = codes_of_length(length - length / 2);
  std::uint64_t left = number / right_range;
  std::uint64_t right = number % right_range;
  for (int round = 0; round < rounds; ++round) {
    left = std::exchange(right, (left + round_function(round, length, right)) % left_range);
    std::swap(left_range, right_range);
  }
  return to_base62(left * right_range + right, length);
}

std::optional<std::uint64_t> Permutation::number(std::string_view code) const {
  const std::optional<std::uint64_t> value = from_base62(code);
  if (!value) return std::nullopt;
  const std::size_t length = code.size();
  std::uint64_t left_range = codes_of_length(length / 2);
  std::uint64_t right_range = codes_of_length(length - length / 2);
  if (rounds % 2 == 1) std::swap(left_range, right_range);
  std::uint64_t left = *value / right_range;
  std::uint64_t right = *value % right_range;
  for (int round = rounds - 1; round >= 0; --round) {
    std::swap(left_range, right_range);
    right = std::exchange(left, (right + left_range - round_function(round, length, left) % left_range) % left_range);
  }
  const std::uint64_t number = left * right_range + right;
  return length_for(number) == length ? std::optional{number} : std::nullopt;
}

}  // namespace sluice::features::shortlink
