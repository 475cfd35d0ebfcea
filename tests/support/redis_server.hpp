#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/connection.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace sluice::test {

struct RedisReply {
  char type;         ///< RESP's first byte, or '_' for nil.
  std::string text;  ///< Of a string, an error or an integer.
  std::vector<RedisReply> items;

  long long number() const { return std::stoll(text); }
};

class RedisClient {
 public:
  explicit RedisClient(int port) : connection_{port} {}

  /// Throws if Redis answers with an error.
  RedisReply command(const std::vector<std::string>& words);
  /// Returns an error as a reply of type '-'.
  RedisReply try_command(const std::vector<std::string>& words);

 private:
  RedisReply read_reply();

  Connection connection_;
};

/// A redis-server on a free port and a Unix socket. It saves nothing unless `arguments` say so.
class RedisServer {
 public:
  explicit RedisServer(std::vector<std::string> arguments = {});

  int port() const { return port_; }
  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }
  std::string socket_path() const { return folder_.path("redis.sock"); }
  /// `redis NAME { server ADDRESS; SETTINGS }`. Unless the settings name a timeout, it is one that a loaded machine
  /// does not reach.
  std::string block(std::string_view settings = "", std::string_view name = "main") const;

  /// A new connection, logged in if the arguments hold `--requirepass`.
  RedisClient client() const;
  RedisReply command(const std::vector<std::string>& words) const { return client().command(words); }
  /// Leaves out the admin feature's own keys, which every gateway with a console writes.
  std::vector<std::string> keys(int database = 0) const;
  /// How often the command, in lower case, has been called.
  long long calls(std::string_view name) const;

  /// Starts it again after `kill()`, on the same port.
  void start();
  void kill() { process_.reset(); }
  void restart();
  void freeze() { process_->freeze(); }
  void thaw() { process_->thaw(); }

 private:
  TempDir folder_;
  int port_;
  std::vector<std::string> arguments_;
  std::optional<Process> process_;
};

}  // namespace sluice::test
