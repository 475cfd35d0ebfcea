#pragma once

#include <filesystem>

#include "support/harness.hpp"

namespace sluice::test {

/// A gateway with `proxy_cache` in front of a backend. The backend numbers its bodies, and a request chooses the rest
/// of the reply with X-Status, X-Size and any number of `X-Reply: Name=value`.
struct CacheSite {
  explicit CacheSite(const std::string& location, const std::string& zone = "")
      : gateway{backend.upstream() + "proxy_cache_path cache levels=1:2 keys_zone=pages:1m " + zone + ";",
                observed + "location / { proxy_cache pages; add_header X-State $upstream_cache_status always; " +
                    location + " proxy_pass http://backend; }",
                {.main = "worker_processes 2;"}} {}

  /// "STATE STATUS BODY"
  std::string ask(const std::string& target, Headers headers = {}) const {
    const Response response = gateway.get(target, std::move(headers));
    return fmt::format("{} {} {}", response.header("X-State"), response.status, response.body.substr(0, 20));
  }

  std::vector<std::filesystem::path> files() const {
    std::vector<std::filesystem::path> found;
    std::error_code vanished;
    for (const auto& entry : std::filesystem::recursive_directory_iterator{gateway.path("cache")}) {
      if (entry.is_regular_file(vanished)) found.push_back(entry);
    }
    return found;
  }

  void serve(Call& call) {
    const Request& request = call.request;
    Response response{.body = std::to_string(++bodies)};
    if (request.header("X-Status") != absent) response.status = std::stoi(request.header("X-Status"));
    if (request.header("X-Size") != absent) response.body = noise(std::stoul(request.header("X-Size")));
    for (const std::string& field : header_values(request.headers, "X-Reply"))
      response.headers.emplace_back(field.substr(0, field.find('=')), field.substr(field.find('=') + 1));
    if (request.header("If-None-Match") != absent && request.header("If-None-Match") == response.header("ETag"))
      response = {304, response.headers};

    const std::string fault = request.header("X-Fault");
    if (fault == "close") return call.close();
    if (fault == "hold") call.hold();
    if (fault != "pause" && fault != "cut") return call.reply(response);
    const std::string whole = serialize(response);
    call.send(whole.substr(0, whole.size() - 1));
    if (fault == "cut") return call.close();
    call.hold();
    call.send(whole.substr(whole.size() - 1));
  }

  std::atomic<int> bodies = 0;
  Backend backend{[this](Call& call) { serve(call); }};
  Gateway gateway;
};

}  // namespace sluice::test
