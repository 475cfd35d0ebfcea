"""A fast error is no result: a round counts only if its replies, and the counts left in Redis, are right."""

import re
import subprocess

from .load import CONNECTIONS, Load
from .scenarios import Scenario, Zone
from .servers import SLUICE, Servers

READ_COUNTS = """
local counts = {}
for _, key in ipairs(redis.call("KEYS", ARGV[1])) do
  local value = redis.call("GET", key)
  -- Sluice's count is the first of the doubles that it packs.
  if key:find("^sluice:") then value = string.format("%.0f", (struct.unpack("<d", value))) end
  table.insert(counts, value)
end
return counts"""


def check_replies(scenario: Scenario, servers: Servers, load: Load) -> None:
    gateway = servers.gateway
    if load.requests == 0 or load.socket_errors:
        raise gateway.failure(f"answered {load.requests} requests, with {load.socket_errors} socket errors")
    for status, body in load.samples:
        if (status, body) != (200, scenario.body) and status != scenario.refusal:
            raise gateway.failure(f"answered {status} {body[:200]!r}")
    if load.refused and scenario.refusal is None:
        raise gateway.failure(f"answered {load.refused} of {load.requests} requests with an error")
    if re.search(r"\[(error|crit|critical|alert|emerg)\]", gateway.output(), re.IGNORECASE):
        raise gateway.failure("logged an error")


def _admitted_by_window(zone: Zone, servers: Servers) -> list[int]:
    ours = servers.gateway.name == SLUICE
    pattern = f"sluice:limit:*{zone.name}*" if ours else f"rate:{zone.name}:*"
    command = ["redis-cli", "-p", str(servers.redis_port), "--raw", "EVAL", READ_COUNTS, "0", pattern]
    words = subprocess.run(command, capture_output=True, text=True, timeout=10).stdout.split()
    if not words or not all(word.isdigit() for word in words):
        raise servers.gateway.failure(f"left no counts under {pattern} in Redis {' '.join(words[:20])}")
    # The peer counts its refusals too.
    return [int(word) if ours else min(int(word), zone.limit) for word in words]


def check_counts(scenario: Scenario, servers: Servers, loads: list[Load]) -> None:
    """`loads` is all that the servers have been sent."""
    zone, gateway = scenario.zone, servers.gateway
    if zone is None:
        return
    windows = _admitted_by_window(zone, servers)
    passed = sum(load.requests - load.refused + load.samples[200, scenario.body] for load in loads)
    # wrk abandons the requests that are in flight when its time is up.
    if not passed <= sum(windows) <= passed + CONNECTIONS * len(loads):
        raise gateway.failure(f"admitted {passed} requests, but Redis counts {sum(windows)}")
    if scenario.refusal is not None and max(windows) != zone.limit:
        raise gateway.failure(f"admitted {max(windows)} requests in a window whose limit is {zone.limit}")

    fewest = min(scenario.keys, max(load.requests for load in loads))
    # The peer's windows are clock minutes, and a round can straddle two.
    most = scenario.keys * (1 if gateway.name == SLUICE else 2)
    if not fewest <= len(windows) <= most:
        raise gateway.failure(f"left {len(windows)} counts in Redis for {scenario.keys} keys")
