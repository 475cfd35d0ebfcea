#include "features/mysql/script_session.hpp"

#include <sys/socket.h>

#include <atomic>
#include <span>

#include "features/mysql/client_library.hpp"
#include "sluice/net/deadline.hpp"

namespace sluice::features::mysql {
namespace {

constexpr std::size_t largest_result = 256 * 1024 * 1024;
constexpr int rows_between_pauses = 1000;
constexpr long most_connecting = 1024;

// Each thread that is opening a connection holds a copy, so the use count is their number.
const auto connecting = std::make_shared<char>();

bool is_number(enum_field_types type) {
  return type <= MYSQL_TYPE_DOUBLE || type == MYSQL_TYPE_INT24 || type == MYSQL_TYPE_YEAR ||
         type == MYSQL_TYPE_NEWDECIMAL;
}

class ScriptSession final : public SqlSession {
 public:
  ScriptSession(Loop& loop, Handle handle)
      : loop_(loop), handle_(std::move(handle)), socket_(make_non_blocking(handle_.get())) {}

  // Without the shutdown, the library would read the rest of a result before it frees it.
  ~ScriptSession() override {
    if (state_ != State::idle && mysql_get_socket(handle_.get()) == socket_) shutdown(socket_, SHUT_RDWR);
  }

  Task<std::optional<SqlError>> send(std::string sql, Duration timeout) override {
    begin(timeout);
    int code = 0;
    const Task<> sending =
        complete_call(mysql_send_query_start(&code, handle_.get(), sql.data(), sql.size()),
                      [&](int status) { return mysql_send_query_cont(&code, handle_.get(), status); });
    co_await sending;
    if (code != 0) co_return last_error();
    state_ = State::first_result;
    co_return std::nullopt;
  }

  Task<SqlResult> read_result(Duration timeout) override {
    MYSQL* handle = handle_.get();
    const bool is_first = state_ == State::first_result;
    begin(timeout);
    int code = 0;
    my_bool has_failed = 0;
    const Task<> reading =
        is_first ? complete_call(mysql_read_query_result_start(&has_failed, handle),
                                 [&](int status) { return mysql_read_query_result_cont(&has_failed, handle, status); })
                 : complete_call(mysql_next_result_start(&code, handle),
                                 [&](int status) { return mysql_next_result_cont(&code, handle, status); });
    co_await reading;
    if (code != 0 || has_failed != 0) co_return SqlResult{last_error()};

    SqlResult result;
    if (mysql_field_count(handle) > 0) {
      result.error = co_await read_rows(result);
      if (result.error) co_return result;
    } else {
      result = {.affected_rows = mysql_affected_rows(handle),
                .insert_id = mysql_insert_id(handle),
                .server_status = handle->server_status,
                .warning_count = mysql_warning_count(handle)};
      if (const char* message = mysql_info(handle)) result.message = message;
    }
    state_ = mysql_more_results(handle) ? State::further_results : State::idle;
    co_return result;
  }

  bool has_unread_results() const override { return state_ != State::idle; }
  bool is_alive() const override { return is_idle_and_open(socket_); }
  std::string server_version() const override { return mysql_get_server_info(handle_.get()); }

 private:
  enum class State { idle, in_call, first_result, further_results };

  void begin(Duration timeout) {
    timeout_ = timeout;
    state_ = State::in_call;
    clear_tls_errors();
  }

  Task<> complete_call(int awaited, std::function<int(int status)> next) {
    while (awaited != 0) {
      const int status = co_await wait_for_library(loop_, socket_, awaited, Clock::now() + timeout_, timed_out_);
      awaited = next(status);
    }
  }

  Task<std::optional<SqlError>> read_rows(SqlResult& result) {
    rows_.reset(mysql_use_result(handle_.get()));
    if (!rows_) co_return last_error();
    for (const MYSQL_FIELD& field : std::span{mysql_fetch_fields(rows_.get()), mysql_num_fields(rows_.get())})
      result.columns.push_back({field.name, is_number(field.type)});
    std::size_t bytes = 0;
    for (int count = 1;; ++count) {
      MYSQL_ROW row = nullptr;
      if (const int awaited = mysql_fetch_row_start(&row, rows_.get())) {
        const Task<> fetching =
            complete_call(awaited, [&](int status) { return mysql_fetch_row_cont(&row, rows_.get(), status); });
        co_await fetching;
      }
      if (!row) break;
      const unsigned long* lengths = mysql_fetch_lengths(rows_.get());
      for (std::size_t i = 0; i < result.columns.size(); ++i) {
        std::optional<std::string>& cell = result.cells.emplace_back();
        if (row[i]) cell.emplace(row[i], lengths[i]);
        bytes += sizeof cell + lengths[i];
      }
      if (bytes > largest_result) co_return SqlError{"the result is larger than 256 MiB"};
      if (count % rows_between_pauses != 0) continue;
      co_await sleep_for(loop_, Duration{0});
      clear_tls_errors();
    }
    std::optional<SqlError> error = mysql_errno(handle_.get()) != 0 ? std::optional{last_error()} : std::nullopt;
    rows_.reset();
    co_return error;
  }

  SqlError last_error() {
    const unsigned code = mysql_errno(handle_.get());
    if (timed_out_) return {"timeout"};
    if (is_connection_lost(code)) return {mysql_error(handle_.get())};
    state_ = State::idle;
    return {mysql_error(handle_.get()), code, mysql_sqlstate(handle_.get())};
  }

  Loop& loop_;
  Handle handle_;
  std::unique_ptr<MYSQL_RES, void (*)(MYSQL_RES*)> rows_{nullptr, mysql_free_result};
  int socket_;
  State state_ = State::idle;
  Duration timeout_{};
  bool timed_out_ = false;
};

}  // namespace

Task<SqlConnected> open_script_session(Loop& loop, SqlLogin login) {
  if (connecting.use_count() > most_connecting)
    co_return SqlConnected{nullptr, {"too many connections are being opened"}};
  const Instant deadline = Clock::now() + login.timeout;
  // The flags are those of lua-resty-mysql, so that statements are parsed and rows are counted alike.
  constexpr unsigned long flags =
      CLIENT_FOUND_ROWS | CLIENT_IGNORE_SPACE | CLIENT_INTERACTIVE | CLIENT_MULTI_STATEMENTS | CLIENT_MULTI_RESULTS;
  auto open = [login, counted = connecting] { return open_handle(login, flags, largest_result); };
  const Task<Opened> opening = run_on_own_thread(loop, std::move(open));
  const bool is_in_time = co_await with_deadline(loop, opening, deadline);
  if (!is_in_time) co_return SqlConnected{nullptr, {"timeout"}};
  Opened opened;
  try {
    opened = opening.result();
  } catch (const std::system_error& error) {
    // The system had no thread or descriptor to spare.
    opened.error = {error.what()};
  }
  if (!opened.handle) co_return SqlConnected{nullptr, std::move(opened.error)};
  co_return SqlConnected{std::make_unique<ScriptSession>(loop, std::move(opened.handle))};
}

}  // namespace sluice::features::mysql
