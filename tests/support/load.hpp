#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "support/http_message.hpp"

namespace sluice::test {

struct LoadOptions {
  int clients = 4;  ///< For each port.
  bool keep_alive = true;
  /// Is given a number that no other request has.
  std::function<Request(int)> request = [](int) { return Request{}; };
};

/// Clients that keep asking in the background, until stopped, for at most two minutes and 500,000 requests.
class Load {
 public:
  /// The status of a request that got no reply.
  static constexpr int no_reply = 0;

  explicit Load(const std::vector<int>& ports, LoadOptions options = {});
  ~Load() { stop(); }

  /// Waits for this many more requests to end.
  [[nodiscard]] bool advances(int requests = 200) const;
  /// How many requests got each status.
  std::map<int, int> stop();

 private:
  void keep_asking(int port);

  LoadOptions options_;
  std::atomic<int> started_ = 0;
  std::atomic<int> ended_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::map<int, int> statuses_;
  std::vector<std::thread> clients_;
};

}  // namespace sluice::test
