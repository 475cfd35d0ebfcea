#include "support/database.hpp"

#include <unistd.h>

#include <fmt/format.h>

#include "support/ports.hpp"

namespace sluice::test {

Database::Database(std::vector<std::string> arguments) : port_{free_port()}, arguments_{std::move(arguments)} {
  std::vector<std::string> common{"--no-defaults",
                                  "--datadir=" + folder_.path("data"),
                                  "--tmpdir=" + folder_.path(),
                                  "--innodb-log-file-size=4M",
                                  "--innodb-buffer-pool-size=16M",
                                  "--skip-name-resolve"};
  if (geteuid() == 0) common.emplace_back("--user=root");
  arguments_.insert(arguments_.begin(), common.begin(), common.end());
  common.insert(common.begin(), "mariadb-install-db");
  common.insert(common.end(), {"--auth-root-authentication-method=normal", "--skip-test-db"});
  if (const Outcome outcome = run(common); outcome.status != 0) throw std::runtime_error{outcome.out + outcome.err};
  start();
  const Outcome outcome = ask(fmt::format(
      "CREATE DATABASE shop CHARACTER SET utf8mb4; GRANT ALL ON shop.* TO app IDENTIFIED BY '{}'", password));
  if (outcome.status != 0) throw std::runtime_error{outcome.err};
}

std::string Database::block(const std::string& settings, const std::string& name) const {
  return fmt::format("mysql {} {{ server 127.0.0.1:{}; user app; password {}; database shop; {} }}\n", name, port_,
                     password, settings);
}

std::string Database::execute(const std::string& sql) const {
  const Outcome outcome = ask("USE shop;\n" + sql);
  if (outcome.status != 0) throw std::runtime_error{outcome.err};
  return outcome.out;
}

void Database::start() {
  std::vector<std::string> command{"/usr/sbin/mariadbd"};
  command.insert(command.end(), arguments_.begin(), arguments_.end());
  command.insert(command.end(),
                 {"--bind-address=127.0.0.1", fmt::format("--port={}", port_), "--socket=" + folder_.path("socket")});
  process_.emplace(command);
  if (!eventually([this] { return ask("SELECT 1").status == 0; }))
    throw std::runtime_error{"MariaDB did not start:\n" + process_->err()};
}

void Database::stop() {
  process_->signal(SIGTERM);
  process_->wait();
}

Outcome Database::ask(const std::string& sql) const {
  return run({"mariadb", "--no-defaults", "--socket=" + folder_.path("socket"), "--user=root", "--batch",
              "--skip-column-names", "--default-character-set=utf8mb4"},
             {.input = sql});
}

}  // namespace sluice::test
