#include "support/websocket.hpp"

#include <array>

#include <openssl/evp.h>

namespace sluice::test {
namespace {

std::string accept_value(const std::string& key) {
  const std::string input = key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  std::array<unsigned char, 20> digest{};
  EVP_Digest(input.data(), input.size(), digest.data(), nullptr, EVP_sha1(), nullptr);
  std::array<unsigned char, 29> text{};
  EVP_EncodeBlock(text.data(), digest.data(), digest.size());
  return {text.begin(), text.end() - 1};
}

}  // namespace

Request websocket_request(std::string target) {
  return {"GET",
          std::move(target),
          {{"Connection", "keep-alive, Upgrade"},
           {"Upgrade", "websocket"},
           {"Sec-WebSocket-Version", "13"},
           {"Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA=="}}};
}

std::string websocket_frame(std::string_view text, bool from_client) {
  std::string frame{'\x81', static_cast<char>(text.size() | (from_client ? 0x80 : 0))};
  return frame.append(from_client ? 4 : 0, '\0').append(text);
}

std::optional<std::string> read_websocket_frame(Connection& connection) {
  const std::string head = connection.read_exactly(2);
  const std::string mask = (head[1] & 0x80) != 0 ? connection.read_exactly(4) : std::string(4, '\0');
  std::string text = connection.read_exactly(head[1] & 0x7f);
  for (std::size_t i = 0; i < text.size(); ++i) text[i] = static_cast<char>(text[i] ^ mask[i % 4]);
  return (head[0] & 0x0f) == 8 ? std::nullopt : std::optional{text};
}

void websocket_echo(Call& call) {
  if (call.request.header("Upgrade") != "websocket" || call.request.header("Connection") != "upgrade")
    return echo(call);
  call.send("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: " +
            accept_value(call.request.header("Sec-WebSocket-Key")) + "\r\n\r\n" + websocket_frame("hello", false));
  while (true) {
    call.wait_until([&] { return call.connection.readable(20ms); });
    const std::optional<std::string> text = read_websocket_frame(call.connection);
    if (!text) return call.close();
    call.send(websocket_frame("echo: " + *text, false));
  }
}

}  // namespace sluice::test
