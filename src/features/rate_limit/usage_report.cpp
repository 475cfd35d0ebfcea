#include "features/rate_limit/usage_report.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

#include <nlohmann/json.hpp>

#include "features/rate_limit/key_scan.hpp"
#include "sluice/base/csv.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/admin.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::rate_limit {
namespace {

using Json = nlohmann::json;

// A page ends after this many steps of the scan, even if it has found little.
constexpr int most_steps = 300;
constexpr std::size_t keys_at_once = 1000;
constexpr std::size_t month_size = 7;

struct Row {
  auto operator<=>(const Row&) const = default;

  std::string key;
  std::string period;
  std::int64_t used;
};

// Dates are compared as text. A month as the end of a range stands for its last day.
std::string read_date(const char* name, std::int32_t otherwise, const Calendar& calendar, const Exchange& exchange) {
  const std::string text = exchange.query(name).value_or("");
  if (text.empty()) return date_text(otherwise);
  if (text.size() == month_size && parse_time(text + "-01", "%F"))
    return text + (name == std::string_view{"to"} ? "-31" : "-01");
  if (const auto midnight = parse_time(text, "%F"))
    return date_text(static_cast<std::int32_t>(*midnight * 1000 / day_ms));
  constexpr std::size_t fewest_digits_of_a_time = 9;
  const std::optional<std::int64_t> time = text.size() >= fewest_digits_of_a_time ? parse_time(text) : std::nullopt;
  if (!time)
    throw BadInput{std::string{name} + " must be a date such as 2030-01-31, a month such as 2030-01, or a time"};
  return date_text(calendar.day_at(*time * 1000));
}

bool is_either(const char* name, std::string_view usual, std::string_view other, const Exchange& exchange) {
  const std::string given = lower_case(exchange.query(name).value_or(""));
  if (!given.empty() && given != usual && given != other)
    throw BadInput{std::string{name}.append(" must be ").append(usual).append(" or ").append(other)};
  return given == other;
}

class Report {
 public:
  Report(const ZoneStorage& storage, Exchange& exchange)
      : storage_(storage),
        exchange_(exchange),
        redis_(exchange.local(*storage.history).store.redis()),
        prefix_(redis_.prefix() + storage.history_prefix),
        today_(storage.zone.policy.calendar.day_at(unix_time<Duration>())),
        oldest_day_(today_ - static_cast<std::int32_t>(storage.zone.history.count() / day_ms) - 1),
        from_(read_date("from", oldest_day_, storage.zone.policy.calendar, exchange)),
        to_(read_date("to", today_, storage.zone.policy.calendar, exchange)),
        by_month_(is_either("by", "day", "month", exchange)),
        as_csv_(is_either("format", "json", "csv", exchange)) {
    if (from_ > to_) throw BadInput{"from must not be later than to"};
  }

  Task<Verdict> of_one(ClientKey client_key) {
    std::vector<std::string> keys;
    constexpr std::int32_t longest_month = 31;
    for (std::int32_t day = oldest_day_ - longest_month; day <= today_ + 1; ++day) {
      const std::string date = date_text(day);
      if (date.ends_with("-01"))
        keys.emplace_back(storage_.history_key(client_key, date.substr(0, month_size), exchange_));
    }
    const bool is_read = co_await read(std::move(keys));
    if (!is_read) co_return exchange_.fail(errors::redis_unavailable);
    if (as_csv_) co_return co_await write_rows(true);
    co_return respond_with_page({});
  }

  Task<Verdict> of_everyone() {
    const bool is_one_month = from_.substr(0, month_size) == to_.substr(0, month_size);
    KeyScan scan{redis_, is_one_month ? prefix_ + from_.substr(0, month_size) : prefix_,
                 exchange_.query("cursor").value_or("")};
    auto wanted = static_cast<std::size_t>(query_integer(exchange_, "limit", 1, keys_at_once, keys_at_once));
    for (int step = 0; !scan.ended() && (as_csv_ || (wanted > 0 && step < most_steps)); ++step) {
      std::optional<std::vector<std::string>> keys = co_await scan.next(as_csv_ ? 2 * keys_at_once : wanted);
      if (!keys) co_return exchange_.fail(errors::redis_unavailable);
      if (!as_csv_) wanted -= std::min(wanted, keys->size());
      const bool is_read = co_await read(std::move(*keys));
      if (!is_read) co_return exchange_.fail(errors::redis_unavailable);
      if (!as_csv_ || rows_.size() < keys_at_once) continue;
      const Verdict verdict = co_await write_rows(false);
      if (verdict == Verdict::drop) co_return verdict;
    }
    if (as_csv_) co_return co_await write_rows(true);
    co_return respond_with_page(scan.ended() ? Json{} : Json(scan.position()));
  }

 private:
  std::string month_of(const std::string& key) const { return key.substr(prefix_.size(), month_size); }

  Task<bool> read(std::vector<std::string> keys) {
    // A scan may return a key twice, and nobody should be billed twice.
    std::erase_if(keys, [this](const std::string& key) {
      return month_of(key) + "-31" < from_ || month_of(key) > to_ || !seen_.insert(key.substr(prefix_.size())).second;
    });
    std::vector<RedisWords> commands;
    commands.reserve(keys.size());
    std::vector<Task<RedisResult>> calls;
    calls.reserve(keys.size());
    for (const std::string& key : keys)
      calls.push_back(redis_.call(commands.emplace_back(RedisWords{"HGETALL", key}), key));
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const RedisResult days = co_await calls[i];
      if (!days.ok()) co_return false;
      add_rows(keys[i], days.value());
    }
    co_return true;
  }

  void add_rows(const std::string& key, RedisValue days) {
    std::map<std::string, std::int64_t> by_period;
    for (std::size_t i = 0; i + 1 < days.size(); i += 2) {
      const std::string date = month_of(key).append("-").append(days[i].text());
      if (date >= from_ && date <= to_)
        by_period[by_month_ ? month_of(key) : date] += parse_integer(days[i + 1].text()).value_or(0);
    }
    const std::string shown = storage_.zone.shown_key(std::string_view{key}.substr(prefix_.size() + month_size + 1));
    for (const auto& [period, used] : by_period) {
      if (used != 0) rows_.push_back({shown, period, used});
    }
  }

  Task<Verdict> write_rows(bool last) {
    std::string text;
    if (!exchange_.reply.head_sent()) append_csv_row(text, {"key", by_month_ ? "month" : "day", "used"});
    std::ranges::sort(rows_);
    for (const Row& row : std::exchange(rows_, {}))
      append_csv_row(text, {row.key, row.period, std::to_string(row.used)});
    begin_csv(exchange_, "usage-" + storage_.zone.name + ".csv");
    const bool is_delivered = co_await exchange_.reply.write(text, last);
    co_return is_delivered ? Verdict::respond : Verdict::drop;
  }

  Verdict respond_with_page(Json next_cursor) {
    std::ranges::sort(rows_);
    Json rows = Json::array();
    std::int64_t total = 0;
    for (const Row& row : rows_) {
      rows.push_back({{"key", row.key}, {by_month_ ? "month" : "day", row.period}, {"used", row.used}});
      total += row.used;
    }
    return exchange_.respond_data({{"zone", storage_.zone.name},
                                   {"timezone", storage_.zone.policy.calendar.name()},
                                   {"today", date_text(today_)},
                                   {"usage", std::move(rows)},
                                   {"total", total},
                                   {"next_cursor", std::move(next_cursor)}});
  }

  const ZoneStorage& storage_;
  Exchange& exchange_;
  Redis& redis_;
  std::string prefix_;
  std::int32_t today_;
  std::int32_t oldest_day_;
  std::string from_;
  std::string to_;
  bool by_month_;
  bool as_csv_;
  std::unordered_set<std::string> seen_;
  std::vector<Row> rows_;
};

}  // namespace

Task<Verdict> report_usage(const ZoneStorage& storage, Exchange& exchange) {
  Report report{storage, exchange};
  const std::optional<ClientKey> client_key = storage.zone.key_in_query(exchange);
  const Task<Verdict> answering = client_key ? report.of_one(*client_key) : report.of_everyone();
  co_return co_await answering;
}

}  // namespace sluice::features::rate_limit
