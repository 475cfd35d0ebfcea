#include "server/control.hpp"

#include "net/socket_address.hpp"
#include "sluice/base/text.hpp"

namespace sluice {
namespace {

constexpr std::size_t longest_command = 64;
constexpr Duration patience{5000};
constexpr timeval longest_wait_for_reply{.tv_sec = 120};

Endpoint socket_beside(const std::filesystem::path& pid_file) { return {.path = pid_file.string() + ".sock"}; }

std::shared_ptr<Listener> listen_privately(const Endpoint& endpoint) {
  return std::make_shared<Listener>(
      ListenSettings{.endpoint = endpoint, .shown = "the control socket", .is_private = true});
}

}  // namespace

ControlServer::ControlServer(Loop& loop, const std::filesystem::path& pid_file, Execute execute)
    : execute_(std::move(execute)),
      acceptor_(std::in_place, loop, listen_privately(socket_beside(pid_file)),
                [this, &loop](Descriptor socket, const Endpoint&) {
                  calls_.spawn(serve(Stream{loop, socket.release()}));
                }) {}

Task<> ControlServer::serve(Stream caller) {
  Buffer input;
  while (!input.text().ends_with('\n')) {
    const Io received = co_await caller.read(input, longest_command, patience);
    if (received != Io::ok || input.text().size() > longest_command) co_return;
  }
  const ControlReply reply = execute_(trim(input.text()));
  const std::string_view verdict = reply.ok ? "ok\n" : "error\n";
  co_await caller.write(verdict, reply.text, patience);
}

ControlReply send_control_command(const std::filesystem::path& pid_file, std::string_view command) {
  const Descriptor socket = connect_blocking(socket_beside(pid_file));
  if (!socket) throw_errno("sluice is not running with the pid file \"" + pid_file.string() + '"');
  ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &longest_wait_for_reply, sizeof longest_wait_for_reply);
  const std::string line = std::string{command} + '\n';
  if (::send(socket.get(), line.data(), line.size(), MSG_NOSIGNAL) < 0) throw_errno("cannot reach sluice");

  std::string answer;
  char block[4096];
  while (const ssize_t count = ::read(socket.get(), block, sizeof block)) {
    if (count < 0 && errno == EAGAIN)
      return {false, "sluice did not answer in time, but may still carry out the command\n"};
    if (count < 0) throw_errno("sluice did not answer");
    answer.append(block, count);
  }
  if (answer.empty()) return {false, "sluice closed the connection without an answer\n"};
  std::string_view text = answer;
  const bool ok = take_until(text, '\n') == "ok";
  return {ok, std::string{text}};
}

std::string emergency_lines(const std::exception& error) {
  std::string lines;
  for (std::string_view rest = error.what(); !rest.empty();)
    lines += fmt::format("sluice: [emerg] {}\n", take_until(rest, '\n'));
  return lines;
}

}  // namespace sluice
