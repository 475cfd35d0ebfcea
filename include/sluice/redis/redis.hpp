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
    replied,   // perhaps with an error
    not_sent,  // so it is safe to try again
    unknown,   // it may have run
  };

  explicit RedisResult(redisReply* owned) : reply_(owned) {}
  RedisResult(Outcome outcome, std::string failure) : outcome_(outcome), failure_(std::move(failure)) {}

  Outcome outcome() const { return outcome_; }
  bool ok() const { return outcome_ == Outcome::replied && value().type() != RedisValue::Type::error; }
  RedisValue value() const { return RedisValue{reply_.get()}; }
  // The error reply's text, or why there was no reply.
  std::string_view failure() const { return reply_ ? value().text() : failure_; }
  // Whether Redis answered with this error code, such as "NOSCRIPT".
  bool is_error(std::string_view code) const;
  // Whether the call was not sent, or Redis turned it away before it could write anything.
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

// Why a durable call was not sent to a Redis that may evict what it holds.
inline constexpr std::string_view may_evict_failure =
    "this Redis may evict keys; set its maxmemory-policy to noeviction, or allow_eviction in its block";

// For a write that someone will be told of, and which must then outlive the loss of its server.
struct Durability {
  // From the reply: the fewest replicas that must have the write, or nothing if no one will rely on it.
  std::function<std::optional<std::int64_t>(RedisValue)> least_replicas = [](RedisValue) { return 0; };
  bool adds_data = true;  // so a Redis that may evict it is refused
  bool is_met = true;     // false if the script ran, and its write may yet be lost
};

// One worker's client for one `redis` block. What one turn of the loop asks for goes out in one write. A call waits
// for at most the block's timeout, and not at all while Redis is known to be down; one that Redis sends elsewhere
// within that time gets the timeout once more. Arguments passed by reference must last until the task ends, and tasks
// must not outlive the client.
class Redis {
 public:
  virtual ~Redis() = default;

  // `key` is one of the command's keys, by which Cluster finds the node.
  virtual Task<RedisResult> call(const RedisWords& command, std::string_view key) = 0;
  // By EVALSHA, loading the script if Redis has lost it. All the keys must be of one shard.
  virtual Task<RedisResult> run(const RedisScript& script, const RedisWords& keys, const RedisWords& args) = 0;
  // The same, but it ends only when every replica that could be promoted has the write, or the private server's disk
  // has. Calls share their waits. A script that reports an earlier write must write something, or nothing is awaited.
  virtual Task<RedisResult> run_durably(const RedisScript& script, const RedisWords& keys, const RedisWords& args,
                                        Durability& durability) = 0;

  // For each primary, a key by which call() finds it. Empty while they are not all known.
  virtual std::vector<std::string> keys_to_every_server() const = 0;
  // Keys can be used in one call if this gives the same number for each: the slot on Cluster, otherwise 0.
  virtual int shard_of(std::string_view key) const = 0;
  // False while calls on this key would fail at once.
  virtual bool available(std::string_view key) const = 0;
  // The `maxmemory` of the server that holds the key; 0 if it has none, or does not say.
  virtual Task<std::uint64_t> memory_limit(std::string_view key) = 0;
  // What every key that Sluice makes starts with.
  virtual const std::string& prefix() const = 0;
};

struct RedisHandle {
  PerWorker<Redis> client;
  std::string name;
  // Changes whenever the settings do. For the keys of Loader::shared() and per_worker(); never show it.
  std::string identity;
};

// What a feature keeps in a Redis.
enum class Stored {
  passing,    // such as counts
  user_keys,  // of `redis_call` and its like
  links,
  sales,
  pages,  // which get connections of their own, and in place of the private server one that keeps no file
};

// The Redis that a block uses: the one that its redis_use names, else the first declared, else the private server.
// Fails if lasting data would be left behind in another Redis, unless a redis_use says so.
RedisHandle redis_for(Loader& loader, const Directive& block, Stored what = Stored::passing);
RedisHandle redis_named(Loader& loader, const Argument& name, Stored what = Stored::passing);
// The name that redis_for() would give, without starting anything.
std::string redis_name_for(Loader& loader, const Directive& block);

// For SCAN's MATCH.
std::string redis_pattern_for_prefix(std::string_view prefix);

}  // namespace sluice
