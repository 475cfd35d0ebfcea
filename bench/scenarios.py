"""What is measured. A scenario is an entry here, and a location in config/ for Sluice and for each of its peers."""

from dataclasses import dataclass

HELLO = b"hello, world\n"
FROM_BACKEND = b"hello from the backend\n"


@dataclass(frozen=True)
class Zone:
    """A rate limit, as both configurations define it."""

    name: str
    limit: int


@dataclass(frozen=True)
class Scenario:
    name: str
    path: str  # {n} stands for each number from 1 to `keys` in turn
    peers: tuple[str, ...]  # the best of them is the one to beat
    target: float  # the peer's CPU time per request over Sluice's
    body: bytes = HELLO  # of an admitted request
    refusal: int | None = None  # the status of nearly every reply, where requests are meant to be refused
    zone: Zone | None = None
    keys: int = 1
    tls: bool = False

    @property
    def uses_redis(self) -> bool:
        return self.zone is not None


OPEN = Zone("open", 1_000_000_000)
TIGHT = Zone("tight", 10)

SCENARIOS = {scenario.name: scenario for scenario in (
    Scenario("hello", "/hello", ("nginx",), 1.0),
    Scenario("tls", "/hello", ("nginx",), 1.0, tls=True),
    Scenario("proxy", "/proxy", ("nginx", "HAProxy"), 1.0, body=FROM_BACKEND),
    Scenario("limit", "/limit?k={n}", ("OpenResty",), 4.5, zone=OPEN),
    Scenario("limit-keys", "/limit?k={n}", ("OpenResty",), 3.5, zone=OPEN, keys=10_000),
    Scenario("flood", "/flood?k={n}", ("OpenResty",), 5.0, zone=TIGHT, refusal=429),
    Scenario("limit-proxy", "/limitproxy?k={n}", ("OpenResty",), 3.0, zone=OPEN, body=FROM_BACKEND),
)}
