#pragma once

#include <mysql.h>

#include "features/mysql/client_library.hpp"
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
  std::string cause;  // The cause may quote SQL, so it goes only to the log.
  bool may_have_run = false;
};

struct Query {
  std::string_view sql;
  std::vector<Value> values;  // An absent value is SQL NULL.
  bool single = false;
  bool is_read_only = false;  // The server refuses a read-only query that tries to write.
  bool has_unnamed_columns = false;
  Instant deadline;
};

struct Result {
  std::string json;  // The JSON is empty if a single row was requested and none was found.
  std::optional<Failure> failure;
};

class Connection {
 public:
  // Blocks, as open_handle() does. Throws std::runtime_error.
  explicit Connection(const Settings& settings);
  ~Connection();

  Task<Result> run(const Query& query, Loop& loop);
  bool is_in_sync() const { return is_in_sync_; }
  bool can_be_reused() const;

 private:
  struct Close {
    void operator()(MYSQL_STMT* statement) const { mysql_stmt_close(statement); }
  };
  using Continue = int (*)(int*, MYSQL_STMT*, int);

  Task<> complete_call(int awaited, Continue next, int& code);
  Task<bool> prepare(std::string_view sql, bool force);
  Task<bool> set_read_only(bool is_read_only);
  Task<bool> execute(const std::vector<Value>& values);
  Task<bool> read_rows(bool single, Result& result);
  Failure last_failure();

  // Statements are declared before the handle so that they close after it, and so without talking to the server.
  StringMap<std::unique_ptr<MYSQL_STMT, Close>> statements_;
  Handle handle_;
  int socket_ = -1;
  bool is_read_only_ = false;
  bool is_in_sync_ = true;  // The protocol is in sync if another statement can be sent.

  // The fields below belong to the running query.
  Loop* loop_ = nullptr;
  Instant deadline_;
  MYSQL_STMT* statement_ = nullptr;
  bool timed_out_ = false;
};

}  // namespace sluice::features::mysql
