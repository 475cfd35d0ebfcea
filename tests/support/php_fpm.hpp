#pragma once

#include "support/harness.hpp"

namespace sluice::test {

/// A real PHP-FPM, which is ready once it is constructed.
class PhpServer {
 public:
  PhpServer() {
    if (!eventually([this] { return contains(folder_.read("fpm.log"), "ready to handle"); }))
      throw std::runtime_error{"PHP-FPM did not start: " + process_.err()};
  }
  PhpServer(const PhpServer&) = delete;
  ~PhpServer() {
    // Its workers would outlive a master that was killed.
    process_.signal(SIGTERM);
    process_.wait();
  }

  std::string socket() const { return folder_.path("php.sock"); }
  std::string upstream() const { return fmt::format("upstream php {{ server unix:{}; }}", socket()); }

 private:
  std::string write_pool() const {
    folder_.write("fpm.conf", fmt::format(R"([global]
error_log = {0}/fpm.log
[www]
listen = {0}/php.sock
pm = static
pm.max_children = 2
php_admin_value[session.save_path] = {0}
php_admin_value[upload_max_filesize] = 20M
php_admin_value[post_max_size] = 20M
)",
                                          folder_.path()));
    return folder_.path("fpm.conf");
  }

  TempDir folder_;
  Process process_{{"/usr/sbin/php-fpm8.2", "--nodaemonize", "--allow-to-run-as-root", "--no-php-ini", "--fpm-config",
                    write_pool()}};
};

}  // namespace sluice::test
