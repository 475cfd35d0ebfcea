#pragma once

#include <functional>
#include <string>

#include "redis/settings.hpp"
#include "sluice/net/dialer.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::redis {

struct ConnectResult {
  Stream stream;  // The stream is empty on failure.
  std::string failure;
};

using Connector = std::function<Task<ConnectResult>()>;

// Connects, starts TLS, logs in, selects the database, and checks that Redis answers. Each step waits for the previous
// reply, so nothing runs as the wrong user or in the wrong database.
Task<ConnectResult> open_connection(Dialer& dialer, const Settings& settings, const Login& login);

// Sends one command and reads its reply. No other command may be in flight on the stream.
Task<RedisResult> round_trip(Stream& stream, const RedisWords& command, Duration timeout);

// Returns the timeout for connecting, which is at least a second because connecting takes several round trips.
Duration connect_timeout(const Settings& settings);

}  // namespace sluice::redis
