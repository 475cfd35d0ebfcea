#pragma once

#include <optional>
#include <string>

#include "support/backend.hpp"

namespace sluice::test {

/// A request to open a WebSocket.
Request websocket_request(std::string target = "/");
/// One text frame of under 126 bytes.
std::string websocket_frame(std::string_view text, bool from_client);
/// The text of the next such frame. Absent if it closes the WebSocket.
std::optional<std::string> read_websocket_frame(Connection& connection);
/// Accepts, says "hello" in the same write, and then answers each message with "echo: " and its text.
void websocket_echo(Call& call);

}  // namespace sluice::test
