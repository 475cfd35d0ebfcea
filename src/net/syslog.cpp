#include "sluice/net/syslog.hpp"

#include <sys/socket.h>
#include <syslog.h>

#include <algorithm>

#include <fmt/chrono.h>

#include "net/socket_address.hpp"
#include "sluice/base/text.hpp"

namespace sluice {
namespace {

constexpr std::uint16_t syslog_port = 514;
constexpr std::size_t longest_line = 32 * 1024;
constexpr std::size_t longest_tag = 32;

// A name's index is its number in the protocol.
const std::vector<std::string_view> facilities{"kern",   "user",   "mail",   "daemon", "auth",     "intern",
                                               "lpr",    "news",   "uucp",   "clock",  "authpriv", "ftp",
                                               "ntp",    "audit",  "alert",  "cron",   "local0",   "local1",
                                               "local2", "local3", "local4", "local5", "local6",   "local7"};
const std::vector<std::string_view> severities{"emerg", "alert", "crit", "error", "warn", "notice", "info", "debug"};

Endpoint read_server(const Argument& address, const std::filesystem::path& prefix) {
  std::optional<HostPort> server = HostPort::parse(address.text(), syslog_port);
  if (!server) address.fail_expecting("an address such as 127.0.0.1:514 or unix:/dev/log");
  if (!server->path.empty()) server->path = prefix / server->path;
  const std::vector<Endpoint> endpoints = resolve_blocking(*server);
  if (endpoints.empty()) address.fail("host not found in \"" + address.shown() + '"');
  return endpoints.front();
}

const std::string& read_tag(const Argument& tag) {
  const auto is_allowed = [](char c) { return is_letter(c) || is_digit(c) || c == '_'; };
  if (tag.text().size() > longest_tag || !std::ranges::all_of(tag.text(), is_allowed))
    tag.fail_expecting("a tag of up to 32 letters, digits and underscores");
  return tag.text();
}

}  // namespace

Syslog::Syslog(const Argument& target, const std::filesystem::path& prefix, std::shared_ptr<Counter> dropped_lines)
    : dropped_lines_(std::move(dropped_lines)) {
  Directive words{target.directive().name, {}, target.directive().position};
  const std::string& text = target.text();
  for (std::size_t at = text.find(':') + 1; at < text.size(); at += words.args.back().text().size() + 1)
    words.args.push_back(target.slice(at, std::min(text.find(',', at), text.size()) - at));
  const Options options{words, 0, {"server=", "facility=", "severity=", "tag=", "nohostname"}};

  server_ = read_server(options.required("server"), prefix);
  facility_ = options.has("facility") ? options.find("facility")->one_of(facilities) : LOG_FAC(LOG_LOCAL7);
  severity_ = options.has("severity") ? options.find("severity")->one_of(severities) : LOG_INFO;
  if (!options.has("nohostname")) sender_ = host_name() + ' ';
  // The default is nginx's, because the receiver's rules select by the tag.
  sender_ += options.has("tag") ? read_tag(*options.find("tag")) : "nginx";
  socket_ = Descriptor{::socket(SocketAddress{server_}.family(), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (!socket_) target.fail("cannot open a socket for syslog: " + std::generic_category().message(errno));
}

void Syslog::write(std::string_view lines, std::optional<Level> level) {
  const std::size_t severity = level ? LOG_DEBUG - static_cast<std::size_t>(*level) : severity_;
  const std::string start =
      fmt::format("<{}>{:%b %e %T} {}: ", facility_ * 8 + severity, fmt::localtime(std::time(nullptr)), sender_);
  const SocketAddress address{server_};
  while (!lines.empty()) {
    const std::string message = std::string{start}.append(take_until(lines, '\n').substr(0, longest_line));
    if (::sendto(socket_.get(), message.data(), message.size(), 0, address.data(), address.size()) < 0)
      dropped_lines_->add();
  }
}

}  // namespace sluice
