#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sluice/base/address.hpp"
#include "sluice/net/loop.hpp"

namespace sluice {

struct SqlLogin {
  HostPort server;
  std::string user;
  std::string password;
  std::string database;
  std::string charset;  // Empty text stands for the server's default.
  bool tls = false;
  bool tls_verify = false;
  std::string tls_trusted_certificate;
  std::string tls_certificate;
  std::string tls_certificate_key;
  Duration timeout{1000};
};

struct SqlError {
  std::string message;
  unsigned code = 0;  // This is 0 unless the server sent the error, in which case the session is still usable.
  std::string state;
};

// The rows of one statement, or what it changed.
struct SqlResult {
  struct Column {
    std::string name;
    bool is_number;  // This is false for BIGINT, whose values a double cannot hold.
  };

  std::optional<SqlError> error;
  std::vector<Column> columns;
  std::vector<std::optional<std::string>> cells;  // The cells are in row order. An absent cell is NULL.
  std::uint64_t affected_rows = 0;
  std::uint64_t insert_id = 0;
  unsigned server_status = 0;
  unsigned warning_count = 0;
  std::optional<std::string> message;
};

// A MySQL connection that runs SQL text, one call at a time. It is of no use after a call has been cancelled.
class SqlSession {
 public:
  virtual ~SqlSession() = default;
  virtual Task<std::optional<SqlError>> send(std::string sql, Duration timeout) = 0;
  virtual Task<SqlResult> read_result(Duration timeout) = 0;
  // Whether a query has results that have not been read.
  virtual bool has_unread_results() const = 0;
  // Whether the server has left an idle session open.
  virtual bool is_alive() const = 0;
  virtual std::string server_version() const = 0;
};

struct SqlConnected {
  std::unique_ptr<SqlSession> session;  // The session is null on failure.
  SqlError error;
};

// The feature with this base lends its MySQL client to scripts.
class SqlClient {
 public:
  using Connect = Task<SqlConnected> (*)(Loop& loop, SqlLogin login);

  virtual ~SqlClient() = default;
  // The function may be used after the configuration has gone.
  virtual Connect sql_connector() const = 0;
};

}  // namespace sluice
