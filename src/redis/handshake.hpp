#pragma once

#include <functional>
#include <string>

#include "redis/settings.hpp"
#include "sluice/net/dialer.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::redis {

struct Opened {
  Stream stream;  // empty on failure
  std::string failure;
};

using Open = std::function<Task<Opened>()>;

// Connects, starts TLS, logs in, selects the database, and sees that Redis answers. Each step waits for the one
// before, so nothing runs as the wrong user or in the wrong database.
Task<Opened> open_connection(Dialer& dialer, const Settings& settings, const Login& login);

// For a connection that carries nothing else.
Task<RedisResult> ask(Stream& stream, const RedisWords& command, Duration timeout);

// Opening takes several round trips, so it gets longer than one call does.
Duration time_to_open(const Settings& settings);

}  // namespace sluice::redis
