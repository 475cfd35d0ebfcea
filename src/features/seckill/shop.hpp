#pragma once

#include "features/seckill/courier.hpp"
#include "features/seckill/crowd.hpp"
#include "sluice/base/lru_cache.hpp"
#include "sluice/http/error.hpp"
#include "sluice/net/batcher.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::seckill {

using Token = std::array<char, 32>;

// What a request wants of a sale. The actions other than "claim" are those of settle.lua.
struct Wish {
  std::string_view action;  // a literal
  std::string user;
  std::string token;
  std::string key;          // of a claim, its Idempotency-Key and user; otherwise the name of the use
  std::int64_t amount = 0;  // of a claim, its quantity; of a use, how many milliseconds it may take
  bool user_is_decoded = false;
};

struct Answer {
  const Error* refusal = nullptr;
  Standing standing;
  std::optional<Token> token;  // and with it, the rest
  char state = 'h';            // as ledger.lua names it
  std::int64_t quantity = 0;
  std::int64_t expires_at = 0;
  std::int64_t remaining = 0;
};

// All that one worker keeps for the sales in one Redis.
class Shop {
 public:
  struct Counters {
    std::shared_ptr<Counter> won;
    std::shared_ptr<Counter> refused;
    std::shared_ptr<Counter> refused_locally;
  };

  static PerWorker<Shop> in(const RedisHandle& redis, Loader& loader);
  Shop(Loop& loop, Books given, const std::shared_ptr<Courier::Common>& common, Counters counted);

  // The wishes of one turn of the loop share a call, in the order of asking.
  void ask(std::string_view sale, Wish wish, Pending<Answer>& answer);
  // Goes on asking, with nobody waiting, until Redis answers or the deadline passes.
  void insist(std::string_view sale, Wish wish, Instant deadline);

  const Counters counters;
  Books books;
  Crowd crowd;
  Courier courier;

 private:
  using Group = std::pair<std::string, bool>;  // a sale, and whether they are claims

  Task<std::vector<Answer>> send(const Group& group, const std::vector<Wish>& wishes);
  Task<bool> migrate(const std::string& sale);
  Task<> keep_asking(std::string sale, Wish wish, Instant deadline);

  Loop& loop_;
  Batcher<Group, Wish, Answer> batcher_;
  std::list<Task<>> insisting_;
  LruCache<bool> migrated_{1024 * 1024};
};

}  // namespace sluice::features::seckill
