#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/base/task.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/pipeline/worker.hpp"

struct redisReply;

namespace sluice {

class Loader;

// A view of a reply, or of one of its elements. Reading it as the wrong type gives zero, empty or nil.
class RedisValue {
 public:
  enum class Type { nil, integer, string, status, error, array };

  explicit RedisValue(const redisReply* reply = nullptr) : reply_(reply) {}

  Type type() const;
  std::int64_t integer() const;
  std::string_view text() const;
  std::size_t size() const;
  RedisValue operator[](std::size_t index) const;

 private:
  const redisReply* reply_;
};

class RedisResult {
 public:
  enum class Outcome {
    replied,   // The reply may be an error.
    not_sent,  // The call is safe to retry.
    unknown,   // The call may have run.
  };

  explicit RedisResult(redisReply* owned) : reply_(owned) {}
  RedisResult(Outcome outcome, std::string failure) : outcome_(outcome), failure_(std::move(failure)) {}

  Outcome outcome() const { return outcome_; }
  bool ok() const { return outcome_ == Outcome::replied && value().type() != RedisValue::Type::error; }
  RedisValue value() const { return RedisValue{reply_.get()}; }
  // Returns the text of an error reply, or the reason why there was no reply.
  std::string_view failure() const { return reply_ ? value().text() : failure_; }
  // Returns true if Redis answered with this error code, such as "NOSCRIPT".
  bool is_error(std::string_view code) const;
  // Returns true if the call was not sent, or if Redis rejected it before writing anything.
  bool nothing_ran() const;

 private:
  struct Free {
    void operator()(redisReply* reply) const;
  };

  Outcome outcome_ = Outcome::replied;
  std::unique_ptr<redisReply, Free> reply_;
  std::string failure_;
};

// A list of binary-safe words. A word is never split or interpreted.
class RedisWords {
 public:
  RedisWords() = default;
  RedisWords(std::initializer_list<std::string_view> words);

  RedisWords& add(std::string_view word);
  RedisWords& add(std::int64_t number);
  RedisWords& add_all(const RedisWords& words);

  std::size_t size() const { return ends_.size(); }
  std::string_view operator[](std::size_t index) const;
  bool operator==(const RedisWords&) const = default;

 private:
  std::string text_;
  std::vector<std::size_t> ends_;
};

class RedisScript {
 public:
  explicit RedisScript(std::string source);

  const std::string& source() const { return source_; }
  const std::string& digest() const { return digest_; }

 private:
  std::string source_;
  std::string digest_;
};

// A durable call fails with this text if the Redis may evict keys.
inline constexpr std::string_view may_evict_failure =
    "this Redis may evict keys; set its maxmemory-policy to noeviction, or allow_eviction in its block";

// The requirements for a write that is acknowledged to a client, and must therefore survive the loss of its server.
struct Durability {
  // Given the script's reply, returns the fewest replicas that must have the write, or nothing to skip the wait.
  std::function<std::optional<std::int64_t>(RedisValue)> min_replicas = [](RedisValue) { return 0; };
  bool adds_data = true;  // A call that adds data is not sent to a Redis that may evict keys.
  bool is_met = true;     // The call sets this to false if the script ran but its write may still be lost.
};

// One worker's client for one `redis` block. The calls of one loop iteration are sent in one write. A call waits for at
// most the block's timeout, and fails at once while Redis is known to be down. A call that Redis redirects within the
// timeout gets the timeout once more. Arguments passed by reference must last until the task ends, and tasks must not
// outlive the client.
class Redis {
 public:
  virtual ~Redis() = default;

  // `key` is one of the command's keys, by which Cluster finds the node.
  virtual Task<RedisResult> call(const RedisWords& command, std::string_view key) = 0;
  // Runs a script with EVALSHA, and loads it if Redis does not have it. All keys must be in one shard.
  virtual Task<RedisResult> run(const RedisScript& script, const RedisWords& keys, const RedisWords& args) = 0;
  // Works like run(), but also waits until the write has reached every replica that could be promoted, or the private
  // server's disk. Concurrent calls share a wait. A script that reports an earlier write must write something itself,
  // or the wait covers nothing.
  virtual Task<RedisResult> run_durably(const RedisScript& script, const RedisWords& keys, const RedisWords& args,
                                        Durability& durability) = 0;

  // Returns one key for each primary, which routes call() to that primary. The list is empty until all are known.
  virtual std::vector<std::string> routing_key_per_primary() const = 0;
  // Returns the key's slot on Cluster, and otherwise 0. Only keys of the same shard can be used in one call.
  virtual int shard_of(std::string_view key) const = 0;
  // Returns false while calls on this key would fail at once.
  virtual bool available(std::string_view key) const = 0;
  // Returns the `maxmemory` of the server that holds the key, or 0 if that is unset or unknown.
  virtual Task<std::uint64_t> memory_limit(std::string_view key) = 0;
  // Returns the prefix of every key that Sluice creates.
  virtual const std::string& prefix() const = 0;
};

struct RedisHandle {
  PerWorker<Redis> client;
  std::string name;
  // The identity changes whenever the settings do. Use it as a key for Loader::shared() and per_worker(), and never
  // show it to users.
  std::string identity;
};

// The kind of data that a feature keeps in Redis.
enum class Stored {
  transient,  // The data is short-lived, as rate limit counts are.
  user_keys,  // The keys belong to commands and scripts that the user wrote.
  links,
  sales,
  consumers,
  // Cached pages get their own connections, and by default a private server without persistence.
  pages,
};

// Returns the Redis that the block's redis_use names, else the first declared, else the private server. Without a
// redis_use, loading fails if persistent data would be left behind in another Redis.
RedisHandle redis_for(Loader& loader, const Directive& block, Stored what = Stored::transient);
RedisHandle redis_named(Loader& loader, const Argument& name, Stored what = Stored::transient);
// Returns the name of the Redis that redis_for() would choose, without starting anything.
std::string redis_name_for(Loader& loader, const Directive& block);

// Returns a pattern for SCAN's MATCH that matches every key with this prefix.
std::string redis_pattern_for_prefix(std::string_view prefix);

}  // namespace sluice
