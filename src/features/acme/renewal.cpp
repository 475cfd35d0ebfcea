#include "features/acme/renewal.hpp"

#include "features/acme/order.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/log.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/base/when_any.hpp"
#include "sluice/net/thread_pool.hpp"

namespace sluice::features::acme {
namespace {

using Json = nlohmann::json;

constexpr Duration lease{6000};
constexpr Duration longest_order = std::chrono::minutes{15};
constexpr Duration check_when_due{1000};
constexpr Duration check_when_idle{60'000};
// Authorities allow only a few failed validations an hour.
constexpr Duration first_delay_after_refusal{60'000};
constexpr Duration first_delay_after_outage{2000};

Duration time_until_due(const ManagedCertificate& certificate) {
  const std::shared_ptr<const Issued> issued = certificate.current();
  return issued ? std::chrono::seconds{issued->renews_at()} - Duration{unix_time<Duration>()} : Duration{0};
}

// One turn at one certificate. renewal.lua describes its record in Redis.
class Renewal {
 public:
  Renewal(Loop& loop, Redis& redis, ManagedCertificate& certificate)
      : loop_(loop),
        redis_(redis),
        certificate_(certificate),
        issuer_(*certificate.issuer),
        keys_{redis.prefix() + "acme:1:certificate:" + certificate.stored_name} {}

  Task<Duration> run() {
    RedisResult record = co_await act("read");
    if (record.ok()) co_await exchange_certificates(record.value());
    if (const Duration left = time_until_due(certificate_); left > Duration{0})
      co_return std::min(left, check_when_idle);

    if (record.ok()) record = co_await act("lock");
    if (!record.ok()) {
      if (certificate_.set_failure("Redis is unavailable"))
        log(Level::error, R"(cannot get the certificate "{}" while Redis is unavailable)", certificate_.shown_name);
      co_return check_when_due;
    }
    const bool has_lock = record.value()[3].integer() == 1;
    // Another gateway may have finished between the two calls.
    co_await exchange_certificates(record.value());
    if (has_lock && time_until_due(certificate_) <= Duration{0})
      co_await order_while_locked(std::string{record.value()[1].text()});
    co_return check_when_due;
  }

 private:
  Task<RedisResult> act(std::string_view action, RedisWords values = RedisWords()) {
    static const RedisScript script{
#include "features/acme/renewal.lua.inc"
    };
    RedisWords arguments{action, owner_};
    arguments.add(lease.count()).add(issuer_.digest).add_all(values);
    RedisResult result = co_await redis_.run(script, keys_, arguments);
    co_return result;
  }

  Task<> adopt(std::shared_ptr<const Issued> issued) {
    if (!certificate_.offer(issued)) co_return;
    log(Level::notice, R"(the certificate "{}" is now the one that expires at {})", certificate_.shown_name,
        rfc3339(issued->validity.expires_at));
    const Task<> writing = run_in_thread_pool(
        loop_, [file = certificate_.file_for(certificate_.stored_name), issued] { write_copy(file, issued->stored); });
    co_await writing;
    if (issuer_.secret.empty()) co_return;
    co_await remove_unsealed("certificate", certificate_.description);
    co_await remove_unsealed("account", issuer_.account_description());
  }

  // Removes what was stored in clear before there was a secret.
  Task<> remove_unsealed(std::string_view kind, std::string description) {
    const std::string name = issuer_.unsealed_name(description);
    std::error_code is_absent;
    std::filesystem::remove(certificate_.file_for(name), is_absent);
    const RedisWords command{"DEL", fmt::format("{}acme:1:{}:{}", redis_.prefix(), kind, name)};
    co_await redis_.call(command, command[1]);
  }

  // Whichever of Redis and this gateway has the newer certificate gives it to the other.
  Task<> exchange_certificates(RedisValue record) {
    certificate_.set_failure(record[2].text(), record[4].integer());
    std::shared_ptr<const Issued> own = certificate_.current();
    if (own && own->stored == record[0].text()) co_return;
    co_await adopt(Issued::from_stored(record[0].text(), issuer_));
    if (own && own == certificate_.current()) co_await publish(*own);
  }

  Task<RedisResult> publish(const Issued& issued) {
    RedisWords values{issued.stored};
    return act("publish", values.add(issued.validity.starts_at));
  }

  Task<std::string> new_key(KeyType type) {
    return run_blocking(loop_, [type] {
      try {
        return generate_key(type);
      } catch (const std::runtime_error&) {
        return std::string{};
      }
    });
  }

  // The first key that reaches Redis is the whole fleet's.
  Task<std::string> account_key() {
    if (!issuer_.account_key.empty()) co_return issuer_.account_key;
    const std::string name = issuer_.stored_name(issuer_.account_description());
    const std::filesystem::path file = certificate_.file_for(name);
    std::string stored = read_copy(file);
    if (!read_private_key(issuer_.from_stored(stored))) {
      const std::string key = co_await new_key(issuer_.account_key_type);
      if (key.empty()) throw AcmeError{"OpenSSL could not make a key", false};
      stored = issuer_.to_stored(key);
    }
    const RedisWords command{"SET", redis_.prefix() + "acme:1:account:" + name, stored, "NX", "GET"};
    const RedisResult earlier = co_await redis_.call(command, command[1]);
    if (!earlier.ok()) throw AcmeError{"Redis is unavailable", false};
    if (!earlier.value().text().empty()) stored = earlier.value().text();
    const Task<> writing = run_in_thread_pool(loop_, [file, stored] { write_copy(file, stored); });
    co_await writing;
    co_return issuer_.from_stored(stored);
  }

  // The order is stored as soon as it is placed, so that another gateway can finish it.
  Task<std::shared_ptr<const Issued>> order(std::string stored_order) {
    const std::string account = co_await account_key();
    Client client{loop_, issuer_, read_private_key(account)};
    co_await client.log_in();
    Json pending = parse_json(issuer_.from_stored(stored_order));
    if (!pending.is_object()) {
      const std::string key = co_await new_key(certificate_.key_type);
      const std::string url = co_await place_order(client, issuer_, certificate_.identifiers);
      pending = {{"url", url}, {"key", key}};
      const Task<RedisResult> storing = act("order", {issuer_.to_stored(pending.dump())});
      co_await storing;
    }
    const std::string key = pending.at("key");
    const Task<std::string> completing = complete_order(
        client, issuer_, redis_, pending.at("url"),
        make_certificate_request(read_private_key(key), certificate_.identifiers, issuer_.has_common_name));
    const std::string chain = co_await completing;
    std::shared_ptr<const Issued> issued = Issued::from_stored(Issued::to_stored(chain, key, issuer_), issuer_);
    if (!issued) throw AcmeError{"the authority's certificate is not for the key that was sent", true};
    // Otherwise a clock that is far ahead would have certificates ordered without end.
    if (issued->renews_at() <= unix_time())
      throw AcmeError{"the new certificate is due already; is this machine's clock right?", true};
    co_return issued;
  }

  // Ends when another gateway has the lock. A Redis that is away gives the lock to nobody, so the order goes on then.
  Task<> keep_lock() {
    while (true) {
      co_await sleep_for(loop_, lease / 3);
      const RedisResult record = co_await act("lock");
      if (record.ok() && record.value()[3].integer() != 1) co_return;
    }
  }

  Task<> order_while_locked(std::string stored_order) {
    std::optional<AcmeError> failure;
    std::shared_ptr<const Issued> issued;
    try {
      const Task<> locked = keep_lock();
      const Task<> deadline = sleep_for(loop_, longest_order);
      const Task<std::shared_ptr<const Issued>> ordering = order(std::move(stored_order));
      when_any first{ordering, locked, deadline};
      co_await first;
      if (!locked.running()) co_return;
      if (ordering.running()) throw AcmeError{"the authority did not finish the order in 15 minutes", true};
      issued = ordering.result();
    } catch (const AcmeError& error) {
      failure = error;
    } catch (const std::exception& error) {
      failure.emplace(error.what(), true);
    }
    if (failure) {
      log(Level::error, R"(cannot get the certificate "{}", and will try again: {})", certificate_.shown_name,
          failure->what());
      certificate_.set_failure(failure->what());
      RedisWords values{failure->what(), failure->is_refusal ? "refusal" : "outage"};
      values.add((failure->is_refusal ? first_delay_after_refusal : first_delay_after_outage).count())
          .add(failure->retry_after.count());
      co_await act("fail", values);
    } else {
      co_await publish(*issued);
      co_await adopt(issued);
    }
  }

  Loop& loop_;
  Redis& redis_;
  ManagedCertificate& certificate_;
  const Issuer& issuer_;
  const RedisWords keys_;
  const std::string owner_ = to_hex(random_bytes(8));
};

}  // namespace

Task<Duration> renew_if_due(Loop& loop, Redis& redis, ManagedCertificate& certificate) {
  Renewal renewal{loop, redis, certificate};
  const Duration delay = co_await renewal.run();
  co_return delay;
}

}  // namespace sluice::features::acme
