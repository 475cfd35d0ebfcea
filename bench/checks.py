"""A fast error is no result: a round counts only if its replies, and the counts left in Redis, are right."""

import gzip
import json
import re
import time

from .files import FILES
from .load import Load, most_in_flight
from .scenarios import SALE, Scenario, Zone
from .servers import Servers

READ_COUNTS = """
local counts = {}
for _, key in ipairs(redis.call("KEYS", ARGV[1])) do
  local value = redis.call("GET", key)
  -- Sluice's count is the first of the doubles that it packs.
  if key:find("^sluice:") then value = string.format("%.0f", (struct.unpack("<d", value))) end
  table.insert(counts, value)
end
return counts"""

# ARGV[1] is what to count. The two sides name their keys differently.
COUNT_LINKS = """
local function total(pattern, read)
  local sum = 0
  for _, key in ipairs(redis.call("KEYS", pattern)) do sum = sum + read(key) end
  return sum
end
local function clicks(key) return redis.call("HGET", key, "clicks") end
local function one() return 1 end
if ARGV[1] == "clicks" then return total("stats:*", clicks) + total("sluice:link:*:s:*", clicks) end
return total("link:??????", one) + total("sluice:link:*:l:*", one)"""
FLUSH_SECONDS = 3


def _is_right(body: bytes, scenario: Scenario) -> bool:
    if scenario.gzip:
        return body.startswith(b"\x1f\x8b") and gzip.decompress(body) == FILES[scenario.file]
    return body == FILES[scenario.file] if scenario.file else bool(re.fullmatch(scenario.body, body))


def check_replies(scenario: Scenario, servers: Servers, load: Load) -> None:
    gateway = servers.gateway
    if load.requests == 0 or load.socket_errors:
        raise gateway.failure(f"answered {load.requests} requests, with {load.socket_errors} socket errors")
    for status, body in load.samples:
        if not (status == scenario.status and _is_right(body, scenario)) and status != scenario.refusal:
            raise gateway.failure(f"answered {status} {body[:200]!r}")
    if load.refused and scenario.refusal is None:
        raise gateway.failure(f"answered {load.refused} of {load.requests} requests with an error")
    if re.search(r"\[(error|crit|critical|alert|emerg)\]", gateway.output(), re.IGNORECASE):
        raise gateway.failure("logged an error")


def _evaluate(script: str, argument: str, servers: Servers) -> list[str]:
    return servers.ask_each_redis("EVAL", script, "0", argument)


def _check_stock(stock: int, servers: Servers, passed: int, abandoned: int) -> None:
    if not servers.runs_peer_lua:
        taken = int("".join(servers.ask_redis("HGET", f"sluice:sale:1:{{{SALE}}}:state", "held")) or 0)
    else:
        taken = stock - int(servers.ask_redis("GET", f"stock:{SALE}")[0])
    if not passed <= taken <= min(passed + abandoned, stock):
        raise servers.gateway.failure(f"told {passed} buyers that they had won, but {taken} of {stock} units are taken")


def _check_links(scenario: Scenario, servers: Servers, passed: int, abandoned: int) -> None:
    deadline = time.monotonic() + FLUSH_SECONDS
    while not passed <= (counted := int(_evaluate(COUNT_LINKS, scenario.links, servers)[0])) <= passed + abandoned:
        if time.monotonic() > deadline:
            raise servers.gateway.failure(f"answered {passed} requests, but Redis has {counted} {scenario.links}")
        time.sleep(0.1)


def _check_queue(scenario: Scenario, servers: Servers, requests: int, abandoned: int) -> None:
    issued = json.loads(servers.ask_redis("GET", "sluice:room:1:crowd:{crowd}:state")[0])["issued"]
    expected = scenario.crowd + (scenario.keys if scenario.keys > 1 else requests)
    if not expected <= issued <= expected + abandoned:
        raise servers.gateway.failure(f"issued {issued} tickets where {expected} were due")


def _admitted_by_window(zone: Zone, servers: Servers) -> list[int]:
    ours = not servers.runs_peer_lua
    pattern = f"sluice:limit:*{zone.name}*" if ours else f"rate:{zone.name}:*"
    words = _evaluate(READ_COUNTS, pattern, servers)
    if not words or not all(word.isdigit() for word in words):
        raise servers.gateway.failure(f"left no counts under {pattern} in Redis {' '.join(words[:20])}")
    # The peer counts its refusals too.
    return [int(word) if ours else min(int(word), zone.limit) for word in words]


def check_counts(scenario: Scenario, servers: Servers, loads: list[Load]) -> None:
    """`loads` is all that the servers have been sent."""
    zone, gateway = scenario.zone, servers.gateway
    passed = sum(load.requests - load.refused + sum(n for (status, _), n in load.samples.items() if status < 400)
                 for load in loads)
    # The load generator abandons the requests that are in flight when its time is up.
    abandoned = most_in_flight(scenario) * len(loads)
    if scenario.links:
        _check_links(scenario, servers, passed, abandoned)
    if scenario.stock is not None:
        _check_stock(scenario.stock, servers, passed, abandoned)
    if scenario.crowd:
        _check_queue(scenario, servers, sum(load.requests + load.samples.total() for load in loads), abandoned)
    if zone is None:
        return
    windows = _admitted_by_window(zone, servers)
    if not passed <= sum(windows) <= passed + abandoned:
        raise gateway.failure(f"admitted {passed} requests, but Redis counts {sum(windows)}")
    if scenario.refusal is not None and max(windows) != zone.limit:
        raise gateway.failure(f"admitted {max(windows)} requests in a window whose limit is {zone.limit}")

    fewest = min(scenario.keys, max(load.requests for load in loads))
    # The peer's windows are clock minutes, and a round can straddle two.
    most = scenario.keys * (2 if servers.runs_peer_lua else 1)
    if not fewest <= len(windows) <= most:
        raise gateway.failure(f"left {len(windows)} counts in Redis for {scenario.keys} keys")
