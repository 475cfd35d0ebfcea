#include "support/redis_server.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "support/ports.hpp"
#include "support/text.hpp"

namespace sluice::test {

RedisReply RedisClient::command(const std::vector<std::string>& words) {
  RedisReply reply = try_command(words);
  if (reply.type == '-') throw std::runtime_error{fmt::format("{}: {}", words.at(0), reply.text)};
  return reply;
}

RedisReply RedisClient::try_command(const std::vector<std::string>& words) {
  std::string bytes = fmt::format("*{}\r\n", words.size());
  for (const auto& word : words) bytes += fmt::format("${}\r\n{}\r\n", word.size(), word);
  connection_.send(bytes);
  return read_reply();
}

RedisReply RedisClient::read_reply() {
  const std::string line = connection_.read_line();
  RedisReply reply{.type = line.at(0), .text = line.substr(1)};
  if (reply.type != '$' && reply.type != '*') return reply;

  const long long size = reply.number();
  if (size < 0) return {.type = '_'};
  if (reply.type == '$') {
    reply.text = connection_.read_exactly(size);
    connection_.read_line();
  } else {
    for (long long i = 0; i < size; ++i) reply.items.push_back(read_reply());
  }
  return reply;
}

RedisServer::RedisServer(std::vector<std::string> arguments) : port_{free_port()}, arguments_{std::move(arguments)} {
  start();
}

std::string RedisServer::block(std::string_view settings, std::string_view name) const {
  return fmt::format("redis {} {{ server {}; {} {} }}\n", name, address(), settings,
                     contains(settings, "timeout") ? "" : "timeout 10s;");
}

RedisClient RedisServer::client() const {
  RedisClient client{port_};
  for (std::size_t i = 1; i < arguments_.size(); ++i) {
    if (arguments_[i - 1] == "--requirepass") client.command({"AUTH", arguments_[i]});
  }
  return client;
}

std::vector<std::string> RedisServer::keys(int database) const {
  RedisClient connection = client();
  if (database != 0) connection.command({"SELECT", std::to_string(database)});
  const RedisReply reply = connection.command({"KEYS", "*"});
  std::vector<std::string> names;
  names.reserve(reply.items.size());
  for (const auto& item : reply.items) {
    if (item.text.find("admin:1:") == std::string::npos) names.push_back(item.text);
  }
  return names;
}

long long RedisServer::calls(std::string_view name) const {
  const std::string statistics = command({"INFO", "commandstats"}).text;
  const std::string label = fmt::format("cmdstat_{}:calls=", name);
  const auto at = statistics.find(label);
  return at == std::string::npos ? 0 : std::stoll(statistics.substr(at + label.size()));
}

void RedisServer::start() {
  std::vector<std::string> words{"redis-server", "--port",    std::to_string(port_),
                                 "--bind",       "127.0.0.1", "--unixsocket",
                                 socket_path(),  "--save",    ""};
  const bool is_sentinel = std::ranges::count(arguments_, "--sentinel") > 0;
  // A sentinel's file must come first, and it knows no "save".
  if (is_sentinel) words.resize(words.size() - 2);
  words.insert(words.begin() + 1, arguments_.begin(), arguments_.end());
  if (std::ranges::count(arguments_, "--save") > 0) words.resize(words.size() - 2);
  process_.emplace(words, ProcessOptions{.folder = folder_.path()});

  const auto ready = [&] {
    return contains(lowercase(process_->out()), is_sentinel ? "+monitor" : "ready to accept connections");
  };
  if (!eventually([&] { return ready() || !process_->running(); }) || !process_->running()) {
    throw std::runtime_error{"redis-server did not start:\n" + process_->out() + process_->err()};
  }
}

void RedisServer::restart() {
  kill();
  start();
}

}  // namespace sluice::test
