#include "support/gateway.hpp"

#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "support/text.hpp"

namespace sluice::test {
namespace {

constexpr std::string_view config_name = "config/sluice.conf";

std::string tail(const std::string& log) {
  constexpr std::size_t shown = 8 * KiB;
  return log.size() > shown ? "..." + log.substr(log.size() - shown) : log;
}

}  // namespace

std::string sluice_binary() {
  const char* chosen = std::getenv("SLUICE_BINARY");
  return std::filesystem::absolute(chosen != nullptr ? chosen : SLUICE_BINARY);
}

Outcome run_sluice(std::vector<std::string> arguments, const ProcessOptions& options) {
  arguments.insert(arguments.begin(), sluice_binary());
  return run(std::move(arguments), options);
}

WholeFile one_server(std::string_view http, std::string_view server, std::string_view main) {
  return {fmt::format("{}\nhttp {{\n{}\nserver {{\nlisten 127.0.0.1:@PORT@ default_server;\n{}\n}}\n}}\n", main, http,
                      server)};
}

Gateway::Gateway(std::string_view http, std::string_view server, const GatewayOptions& options)
    : Gateway{one_server(http, server, options.main), options} {}

Gateway::Gateway(const WholeFile& file, GatewayOptions options)
    : options_{std::move(options)}, prefix_{folder_.path(options_.prefix)} {
  clients_prefer_http2 = tests_prefer_http2();
  for (const auto& [name, text] : options_.files) write_file(path(name), fill_in(text, prefix_));
  write_config(file);
  start();
}

Gateway::~Gateway() {
  if (!exit_judged_) {
    process_->signal(SIGINT);
    if (eventually([this] { return !process_->running(); })) {
      EXPECT_EQ(process_->wait(), 0) << "sluice did not stop cleanly";
    } else {
      ADD_FAILURE() << "sluice did not stop on SIGINT";
    }
  }
  if (testing::Test::HasFailure() || std::uncaught_exceptions() > 0) {
    std::cout << "--- error log of the gateway on port " << port() << " ---\n" << tail(error_log()) << "---\n";
  }
}

Outcome Gateway::control(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), {"-p", prefix_, "-c", path(config_name)});
  return run_sluice(std::move(arguments), {.env = options_.process.env});
}

void Gateway::write_config(const WholeFile& file) const {
  const std::string text = clients_prefer_http2 ? replace_all(file.text, "http {", "http { http2 on;") : file.text;
  write_file(path(config_name), fill_in(text, prefix_));
}

Outcome Gateway::reload(const WholeFile& file) const {
  write_config(file);
  return control({"-s", "reload"});
}

Outcome Gateway::reload(std::string_view http, std::string_view server) const {
  return reload(one_server(http, server, options_.main));
}

int Gateway::wait() {
  const int status = process_->wait();
  exit_judged_ = true;
  return status;
}

int Gateway::stop(int signal) {
  process_->signal(signal);
  return wait();
}

void Gateway::start() {
  std::vector<std::string> command{sluice_binary(), "-p", prefix_, "-c", path(config_name)};
  command.insert(command.end(), options_.arguments.begin(), options_.arguments.end());
  std::filesystem::remove(path("logs/error.log"));  // an earlier run's notice must not pass for this one's
  process_.emplace(command, options_.process);
  exit_judged_ = false;
  if (!eventually([this] { return !process_->running() || ready(); }) || !process_->running()) {
    exit_judged_ = true;
    throw std::runtime_error{"sluice did not start:\n" + tail(error_log())};
  }
}

bool Gateway::ready() const {
  if (!options_.logs_ready) return is_listening(port());
  return contains(replace_all(error_log(), "already", ""), "ready");
}

std::string Gateway::error_log() const { return process_->err() + read_file(path("logs/error.log")); }

bool Gateway::logs_error(std::string_view part) const {
  return eventually([&] { return contains(error_log(), part); });
}

std::vector<std::string> Gateway::access_lines(std::size_t count) const {
  if (!eventually([&] { return occurrences(access_log(), "\n") >= count; })) {
    throw std::runtime_error{fmt::format("the access log has fewer than {} lines:\n{}", count, tail(access_log()))};
  }
  return lines(access_log());
}

Response Gateway::admin(std::string method, std::string_view route, std::string body) const {
  const std::string token = lines(read_file(path("data/admin-token"))).at(0);
  return request({std::move(method),
                  fmt::format("/admin/api/{}", route),
                  {{"Authorization", "Bearer " + token}},
                  std::move(body)});
}

double Gateway::metric(std::string_view series) const {
  const Response response = get("/metrics");
  if (response.status != 200) throw std::runtime_error{fmt::format("/metrics answered {}", response.status)};
  const std::string label = fmt::format("{} ", series);
  for (const auto& line : lines(response.body)) {
    if (line.starts_with(label)) return std::stod(line.substr(label.size()));
  }
  return 0;
}

}  // namespace sluice::test
