#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

namespace sluice::features::lua {

// What the first run of init_by_lua drew at random or read from the clock. The key is the size of a draw, or 0 for a
// number.
using InitRecording = std::map<std::size_t, std::string>;

// nginx runs init_by_lua once and then forks, so its workers share whatever the script drew. Here each VM runs the
// script, so the first run is recorded and the others are given the same values. This covers OpenSSL's generator on the
// current thread, for as long as the object lives.
class InitReplay {
 public:
  InitReplay(InitRecording& recording, bool is_first_run);
  InitReplay(const InitReplay&) = delete;
  ~InitReplay();

  // Returns what the first run had in place of this number. Outside init_by_lua, it returns the number itself.
  static double same_as_first_run(double number);

 private:
  static int draw(unsigned char* bytes, int count);
  void record_or_replay(std::size_t key, std::span<char> bytes);

  InitRecording& recording_;
  bool is_first_run_;
  std::map<std::size_t, std::size_t> replayed_bytes_;
};

}  // namespace sluice::features::lua
