#pragma once

#include <mysql.h>

#include "features/mysql/settings.hpp"
#include "sluice/base/text.hpp"
#include "sluice/http/error.hpp"

namespace sluice::features::mysql {

inline constexpr Error database_unavailable{503, "database_unavailable", "the database is unavailable",
                                            Fault::upstream};
inline constexpr Error database_timeout{504, "database_timeout", "the database did not answer in time",
                                        Fault::upstream};

struct Failure {
  Error error;
  std::string cause;  // for the log alone, since it may quote SQL
  bool may_have_run = false;
};

struct Query {
  std::string_view sql;
  std::vector<Value> values;  // absent is NULL
  bool single = false;
  bool is_read_only = false;  // so the server refuses it if it writes
  bool has_unnamed_columns = false;
  Instant deadline;
};

struct Result {
  std::string json;  // empty if a single row was wanted, and there is none
  std::optional<Failure> failure;
};

class Connection {
 public:
  // Blocks, so it is for a thread of its own: the library resolves names and shakes hands for TLS only that way.
  // Throws std::runtime_error.
  explicit Connection(const Settings& settings);
  ~Connection();

  Task<Result> run(const Query& query, Loop& loop);
  bool is_in_step() const { return is_in_step_; }
  bool can_be_reused() const;

 private:
  struct Close {
    void operator()(MYSQL* handle) const { mysql_close(handle); }
    void operator()(MYSQL_STMT* statement) const { mysql_stmt_close(statement); }
  };
  using Continue = int (*)(int*, MYSQL_STMT*, int);

  Task<> finish(int awaited, Continue next, int& code);
  Task<bool> prepare(std::string_view sql, bool afresh);
  Task<bool> set_read_only(bool is_read_only);
  Task<bool> execute(const std::vector<Value>& values);
  Task<bool> read_rows(bool single, Result& result);
  Failure last_failure();

  // Declared first so that they are closed last, when closing one no longer talks to the server.
  StringMap<std::unique_ptr<MYSQL_STMT, Close>> statements_;
  std::unique_ptr<MYSQL, Close> handle_;
  int socket_ = -1;
  bool is_read_only_ = false;
  bool is_in_step_ = true;  // with the server, so that another statement can follow

  // Of the query under way.
  Loop* loop_ = nullptr;
  Instant deadline_;
  MYSQL_STMT* statement_ = nullptr;
  bool timed_out_ = false;
};

}  // namespace sluice::features::mysql
