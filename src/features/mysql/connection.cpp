#include "features/mysql/connection.hpp"

#include <errmsg.h>
#include <mysqld_error.h>
#include <sys/socket.h>

#include <fmt/core.h>

#include "features/mysql/rows.hpp"

namespace sluice::features::mysql {
namespace {

constexpr std::size_t largest_result = 16 * 1024 * 1024;
constexpr std::size_t max_statements = 512;
constexpr int rows_between_pauses = 1000;
constexpr unsigned mysql_query_timeout = 3024;  // This is ER_QUERY_TIMEOUT, which MySQL has and MariaDB lacks.
constexpr Error database_error{502, "database_error", "the database could not run the query", Fault::upstream};
constexpr Error result_too_large{502, "result_too_large", "the result is larger than 16 MiB", Fault::upstream};

// Returns whether a failure of the statement leaves no changes. Other statements, such as CALL, may fail after a write
// or with a transaction open.
bool fails_atomically(std::string_view sql) {
  constexpr std::string_view plain[] = {"select", "insert", "update", "delete", "replace", "with"};
  return std::ranges::any_of(plain,
                             [sql](std::string_view verb) { return starts_with_ignoring_case(trim(sql), verb); });
}

}  // namespace

Connection::Connection(const Settings& settings) {
  Opened opened = open_handle(settings, CLIENT_FOUND_ROWS | CLIENT_MULTI_RESULTS, 2 * largest_result);
  if (!opened.handle) throw std::runtime_error{opened.error.message};
  handle_ = std::move(opened.handle);
  MYSQL* handle = handle_.get();
  // The server gets the same timeout, so that it stops a query which Sluice has abandoned.
  const std::int64_t milliseconds = settings.timeout.count();
  const std::string setup = mariadb_connection(handle)
                                ? fmt::format("SET autocommit=1, max_statement_time={}/1000", milliseconds)
                                : fmt::format("SET autocommit=1, max_execution_time={}", milliseconds);
  if (mysql_query(handle, setup.c_str()) != 0) throw std::runtime_error{mysql_error(handle)};
  socket_ = make_non_blocking(handle);
}

// The socket is compared first, because the library closes it after an error.
Connection::~Connection() {
  if (!is_in_sync_ && mysql_get_socket(handle_.get()) == socket_) shutdown(socket_, SHUT_RDWR);
}

bool Connection::can_be_reused() const { return statements_.size() < max_statements && is_idle_and_open(socket_); }

Task<> Connection::complete_call(int awaited, Continue next, int& code) {
  while (awaited != 0) {
    const int status = co_await wait_for_library(*loop_, socket_, awaited, deadline_, timed_out_);
    awaited = next(&code, statement_, status);
  }
}

// `force` prepares a cached statement again, because the library keeps the column names from the time of preparation.
Task<bool> Connection::prepare(std::string_view sql, bool force) {
  auto known = statements_.find(sql);
  const bool is_ready = known != statements_.end() && !force;
  if (known == statements_.end()) known = statements_.emplace(sql, mysql_stmt_init(handle_.get())).first;
  statement_ = known->second.get();
  if (!statement_) throw std::bad_alloc{};
  if (is_ready) co_return true;
  int code = 0;
  co_await complete_call(mysql_stmt_prepare_start(&code, statement_, sql.data(), sql.size()), mysql_stmt_prepare_cont,
                         code);
  co_return code == 0;
}

Task<bool> Connection::execute(const std::vector<Value>& values) {
  std::vector<MYSQL_BIND> binds(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::string_view text = values[i].value_or("");
    binds[i].buffer_type = values[i] ? MYSQL_TYPE_STRING : MYSQL_TYPE_NULL;
    binds[i].buffer = const_cast<char*>(text.empty() ? "" : text.data());
    binds[i].buffer_length = text.size();
  }
  if (mysql_stmt_bind_param(statement_, binds.data())) co_return false;
  int code = 0;
  co_await complete_call(mysql_stmt_execute_start(&code, statement_), mysql_stmt_execute_cont, code);
  co_return code == 0;
}

Task<bool> Connection::set_read_only(bool is_read_only) {
  const std::vector<Value> none;
  bool succeeded = co_await prepare(
      is_read_only ? "SET SESSION TRANSACTION READ ONLY" : "SET SESSION TRANSACTION READ WRITE", false);
  if (succeeded) succeeded = co_await execute(none);
  is_read_only_ = is_read_only;
  co_return succeeded;
}

// Rows are streamed, so an oversized result is never held in full.
Task<bool> Connection::read_rows(bool single, Result& result) {
  RowWriter writer{statement_};
  if (!writer.repeated_name().empty()) {
    result.failure = {database_error,
                      fmt::format(R"(two columns are called "{}"; rename one with AS)", writer.repeated_name()), true};
    co_return false;
  }
  std::string& json = result.json = single ? "" : "[";
  for (std::int64_t rows = 0;; ++rows) {
    int code = 0;
    if (const int awaited = mysql_stmt_fetch_start(&code, statement_))
      co_await complete_call(awaited, mysql_stmt_fetch_cont, code);
    if (code == MYSQL_NO_DATA) break;
    if (code != 0 && code != MYSQL_DATA_TRUNCATED) co_return false;
    if (rows == 0 || !single) writer.append(json += rows > 0 ? "," : "");
    if (json.size() > largest_result) result.failure = {result_too_large, std::string{result_too_large.message}, true};
    if (rows % rows_between_pauses == rows_between_pauses - 1) {
      co_await sleep_for(*loop_, Duration{0});
      clear_tls_errors();
      timed_out_ = Clock::now() >= deadline_;
    }
    if (result.failure || timed_out_) co_return false;
  }
  if (!single) json += ']';
  co_return true;
}

Failure Connection::last_failure() {
  const unsigned code = mysql_stmt_errno(statement_) != 0 ? mysql_stmt_errno(statement_) : mysql_errno(handle_.get());
  if (timed_out_ || code == ER_STATEMENT_TIMEOUT || code == mysql_query_timeout)
    return {database_timeout, "the query timed out", true};
  if (code == ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION && is_read_only_) return {errors::method_not_allowed};
  if (code == CR_NET_PACKET_TOO_LARGE) return {result_too_large, std::string{result_too_large.message}, true};
  const bool is_lost = is_connection_lost(code);
  return {is_lost ? database_unavailable : database_error,
          fmt::format("error {}: {}", code, mysql_stmt_error(statement_)), is_lost};
}

Task<Result> Connection::run(const Query& query, Loop& loop) {
  loop_ = &loop;
  deadline_ = query.deadline;
  is_in_sync_ = false;
  clear_tls_errors();
  Result result;
  bool is_prepared = true;
  if (query.is_read_only != is_read_only_) is_prepared = co_await set_read_only(query.is_read_only);
  if (is_prepared) is_prepared = co_await prepare(query.sql, query.has_unnamed_columns);
  if (!is_prepared) co_return Result{.failure = last_failure()};
  if (const unsigned long wanted = mysql_stmt_param_count(statement_); wanted != query.values.size()) {
    co_return Result{.failure = Failure{database_error, fmt::format("the query takes {} value(s)", wanted)}};
  }
  bool succeeded = co_await execute(query.values);
  if (succeeded && mysql_stmt_field_count(statement_) == 0) {
    const auto rows = mysql_stmt_affected_rows(statement_);
    if (rows > 0 || !query.single)
      result.json = fmt::format(R"({{"affected_rows":{},"insert_id":{}}})", rows, mysql_stmt_insert_id(statement_));
  } else if (succeeded) {
    succeeded = co_await read_rows(query.single, result);
  }
  // A stored procedure returns further results, which are checked for errors and discarded.
  while (succeeded && mysql_stmt_more_results(statement_)) {
    int code = 0;
    co_await complete_call(mysql_stmt_next_result_start(&code, statement_), mysql_stmt_next_result_cont, code);
    succeeded = code <= 0;
    Result unwanted;
    if (succeeded && mysql_stmt_field_count(statement_) > 0) succeeded = co_await read_rows(true, unwanted);
    result.failure = unwanted.failure;
  }
  if (result.failure) co_return result;
  if (!succeeded) {
    result.failure = last_failure();
    result.failure->may_have_run |= !fails_atomically(query.sql);
  } else if ((handle_->server_status & (SERVER_STATUS_IN_TRANS | SERVER_STATUS_AUTOCOMMIT)) !=
             SERVER_STATUS_AUTOCOMMIT) {
    // The next request's writes would join the open transaction, and would never be committed.
    co_return Result{.failure =
                         Failure{database_error, "the query left a transaction open, which is rolled back", true}};
  }
  is_in_sync_ = !timed_out_ && (succeeded || !result.failure->may_have_run);
  co_return result;
}

}  // namespace sluice::features::mysql
