"""What is measured. A scenario is an entry here, and a location in config/ for Sluice and for each of its peers."""

import re
from dataclasses import dataclass, replace

HELLO = b"hello, world\n"
TARGET = "https://example.com/a/page?with=a-query"
LINK = "hot123"
SALE = "drop"
ITSELF = "Sluice's own"
FROM_BACKEND = b"hello from the backend\n"


@dataclass(frozen=True)
class Zone:
    """A rate limit, as both configurations define it."""

    name: str
    limit: int


@dataclass(frozen=True)
class Scenario:
    name: str
    path: str  # {n} stands for each number from 1 to `keys` in turn, and {new} for one that no other request has
    peers: tuple[str, ...]  # the best of them is the one to beat
    target: float  # the peer's CPU time per request over Sluice's
    status: int = 200  # of an admitted request
    body: bytes = re.escape(HELLO)  # a pattern for its body, or for a redirect its Location
    file: str = ""  # names the body in files.py, in place of the pattern
    gzip: bool = False  # the client asks for it, and the reply must have it
    form: str = ""  # makes it a POST
    refusal: int | None = None  # the status of nearly every reply, where requests are meant to be refused
    zone: Zone | None = None
    keys: int = 1
    tls: bool = False
    http2: bool = False  # h2load sends the load
    references: tuple[str, ...] = ()  # are measured beside the peers, and set no target
    links: str = ""  # what Redis must count: "clicks" or "created"
    rules: bool = False  # the link has a rule of each kind, and none fits
    stock: int | None = None  # makes it a POST by a new buyer each time
    cached: bool = False
    consumers: bool = False  # each of the `keys` is a consumer, with an API key and a plan
    crowd: int = 0  # this many wait in the room beforehand, and each of the `keys` is the cookie of one
    # "replica" gives Redis one, "cluster" makes it three primaries, and "distant" puts it 1 ms away. With "private",
    # Sluice uses its own server.
    store: str = ""
    workers: int = 1
    closes: bool = False  # each request comes on a new connection
    runs_peer_lua: bool = False  # Sluice is given OpenResty's own configuration
    for_peer: "Scenario | None" = None  # where the peer does a smaller job

    @property
    def uses_redis(self) -> bool:
        return self.zone is not None or bool(self.links) or self.stock is not None or self.cached or self.crowd > 0

    @property
    def method(self) -> str:
        return "POST" if self.form or self.stock is not None else "GET"


OPEN = Zone("open", 1_000_000_000)
MONTHLY = Zone("monthly", 1_000_000_000)
TIGHT = Zone("tight", 10)
CLAIM = f"/claim?sale={SALE}&user={{new}}"
TOKEN = rb'.*"token":"[0-9a-f]{32}".*\s*'

SCENARIOS = {scenario.name: scenario for scenario in (
    Scenario("hello", "/hello", ("nginx",), 1.0),
    Scenario("connect", "/hello", ("nginx",), 1.0, closes=True),
    Scenario("logged", "/logged", ("nginx",), 1.0),
    Scenario("tls", "/hello", ("nginx",), 1.0, tls=True),
    Scenario("proxy", "/proxy", ("nginx", "HAProxy"), 1.1, body=FROM_BACKEND),
    Scenario("file-1k", "/files/1k.bin", ("nginx",), 1.0, file="1k.bin"),
    Scenario("file-1m", "/files/1m.bin", ("nginx",), 1.0, file="1m.bin"),
    Scenario("proxy-1m", "/proxied/1m.bin", ("nginx",), 1.5, file="1m.bin"),
    Scenario("gzip", "/gzip/orders.json", ("nginx",), 1.5, file="orders.json", gzip=True),
    Scenario("limit", "/limit?k={n}", ("OpenResty",), 5.0, zone=OPEN),
    Scenario("limit-keys", "/limit?k={n}", ("OpenResty",), 4.0, zone=OPEN, keys=10_000),
    Scenario("plan", "/plan", ("OpenResty",), 4.0, zone=MONTHLY, keys=10_000, consumers=True),
    Scenario("flood", "/flood?k={n}", ("OpenResty",), 5.5, zone=TIGHT, refusal=429),
    Scenario("limit-proxy", "/limitproxy?k={n}", ("OpenResty",), 3.0, zone=OPEN, body=FROM_BACKEND),
    Scenario("redirect", f"/{LINK}", ("OpenResty",), 5.0, status=302, body=re.escape(TARGET.encode()), links="clicks"),
    Scenario("create", "/api/create", ("OpenResty",), 4.0, body=rb'.*"short_code":"\w{6}".*\s*', links="created",
             form=f"url={TARGET}{{new}}"),
    Scenario("claim", CLAIM, ("OpenResty",), 4.0, body=TOKEN, stock=1_000_000_000),
    Scenario("sold-out", CLAIM, ("OpenResty",), 5.0, body=TOKEN, stock=0, refusal=410),
    Scenario("cached", "/cached", ("OpenResty",), 5.0, body=FROM_BACKEND, cached=True),
    Scenario("cached-nginx", "/cached", ("nginx",), 1.0, body=FROM_BACKEND, cached=True),
    Scenario("lua", "/lua", ("OpenResty",), 1.0),
    Scenario("lua-limit", "/lualimit?k={n}", ("OpenResty",), 3.0, zone=OPEN),
)}

for name in ("limit", "redirect", "create", "claim", "cached"):
    SCENARIOS[f"peer-{name}"] = replace(SCENARIOS[name], name=f"peer-{name}", target=1.0, runs_peer_lua=True)

for name, peer, target, references in (("hello", "nginx", 3.0, ("h2o", "HAProxy")),
                                       ("proxy", "nginx", 1.5, ("h2o", "HAProxy")), ("limit", "OpenResty", 8.0, ())):
    SCENARIOS[f"h2-{name}"] = replace(SCENARIOS[name], name=f"h2-{name}", peers=(peer,), target=target, http2=True,
                                      references=references)

# What safety costs. The peer does not wait for its writes, so these have no target.
for store in ("replica", "private"):
    SCENARIOS[f"claim-{store}"] = replace(SCENARIOS["claim"], name=f"claim-{store}", target=0.0, store=store,
                                          for_peer=SCENARIOS["claim"])

# The waiting room, with a million in its queue, against Sluice's own fixed reply and claim.
WAITING = Scenario("room-poll", "/room", (ITSELF,), 1 / 1.3, refusal=429, keys=10_000, crowd=1_000_000,
                   for_peer=SCENARIOS["hello"])
SCENARIOS["room-poll"] = WAITING
SCENARIOS["room-join"] = replace(WAITING, name="room-join", target=1 / 1.5, keys=1, for_peer=SCENARIOS["claim"])

SCENARIOS["redirect-rules"] = replace(SCENARIOS["redirect"], name="redirect-rules", peers=(ITSELF,), target=1 / 1.2,
                                      rules=True, for_peer=SCENARIOS["redirect"])

# References: a loop that does nothing, and a limit that no other gateway shares.
for name in ("limit", "redirect", "cached"):
    SCENARIOS[f"bare-{name}"] = replace(SCENARIOS[name], name=f"bare-{name}", peers=("bare loop",), target=0.8,
                                        for_peer=SCENARIOS["hello"])
SCENARIOS["limit-req"] = replace(SCENARIOS["limit"], name="limit-req", peers=("nginx",), target=1.0,
                                 for_peer=replace(SCENARIOS["limit"], zone=None, body=rb"(?s)GIF89a.*"))
SCENARIOS["limit-req-local"] = Scenario("limit-req-local", "/local?k={n}", ("nginx",), 1.0, body=rb"(?s)GIF89a.*",
                                        for_peer=SCENARIOS["limit-req"].for_peer)
SCENARIOS["proxy-cache"] = replace(SCENARIOS["cached-nginx"], name="proxy-cache", path="/on-disk",
                                   for_peer=SCENARIOS["cached-nginx"])
