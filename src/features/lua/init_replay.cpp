// OpenSSL 3.0 has no other way than the deprecated RAND_METHOD to replace its generator.
#define OPENSSL_SUPPRESS_DEPRECATED

#include "features/lua/init_replay.hpp"

#include <mutex>

#include <openssl/rand.h>

namespace sluice::features::lua {
namespace {

constexpr std::size_t most_bytes_of_one_size = 16 * 1024 * 1024;

thread_local InitReplay* current = nullptr;
// OpenSSL has one generator for all threads, which is replaced while any of them has a replay.
std::mutex generator_mutex;
int replays = 0;

}  // namespace

InitReplay::InitReplay(InitRecording& recording, bool is_first_run)
    : recording_(recording), is_first_run_(is_first_run) {
  static const RAND_METHOD replaying = [] {
    RAND_METHOD method = *RAND_OpenSSL();
    method.bytes = method.pseudorand = draw;
    method.cleanup = nullptr;
    return method;
  }();
  current = this;
  const std::lock_guard lock{generator_mutex};
  if (replays++ == 0) RAND_set_rand_method(&replaying);
}

InitReplay::~InitReplay() {
  current = nullptr;
  const std::lock_guard lock{generator_mutex};
  if (--replays == 0) RAND_set_rand_method(RAND_OpenSSL());
}

int InitReplay::draw(unsigned char* bytes, int count) {
  const int result = RAND_OpenSSL()->bytes(bytes, count);
  if (current && result == 1 && count > 0)
    current->record_or_replay(count, {reinterpret_cast<char*>(bytes), static_cast<std::size_t>(count)});
  return result;
}

double InitReplay::same_as_first_run(double number) {
  if (current) current->record_or_replay(0, {reinterpret_cast<char*>(&number), sizeof number});
  return number;
}

// A run that draws more than the first one did keeps its own values for the rest.
void InitReplay::record_or_replay(std::size_t key, std::span<char> bytes) {
  if (is_first_run_) {
    if (recording_[key].size() < most_bytes_of_one_size) recording_[key].append(bytes.data(), bytes.size());
    return;
  }
  const auto recorded = recording_.find(key);
  std::size_t& offset = replayed_bytes_[key];
  if (recorded != recording_.end()) offset += recorded->second.copy(bytes.data(), bytes.size(), offset);
}

}  // namespace sluice::features::lua
