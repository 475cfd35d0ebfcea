"""Drives wrk or h2load, and samples whole replies while it runs.

wrk counts the statuses from 400 up at no cost. Reading each reply in Lua would slow it, and most for the side that
sends more headers, so exact statuses and bodies come from a few requests a second on one more connection.
"""

import contextlib
import http.client
import json
import math
import re
import ssl
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from . import consumers, crowd
from .process import Process
from .scenarios import FROM_BACKEND, LINK, SALE, TARGET, Scenario
from .servers import ADMIN_TOKEN, Servers

CONNECTIONS = 64
HTTP2_CONNECTIONS = 16
HTTP2_STREAMS = 16
USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36"
SAMPLE_INTERVAL = 0.1
GRACE_SECONDS = 10
SCRIPT = Path(__file__).parent / "wrk.lua"


@dataclass(frozen=True)
class Load:
    requests: int
    refused: int  # with a status of 400 or more
    socket_errors: int
    seconds: float
    p99_ms: float
    samples: Counter[tuple[int, bytes]]  # by status and body


def most_in_flight(scenario: Scenario) -> int:
    return HTTP2_CONNECTIONS * HTTP2_STREAMS if scenario.http2 else CONNECTIONS


def _headers(scenario: Scenario) -> dict[str, str]:
    headers = {"User-Agent": USER_AGENT}
    if scenario.gzip:
        headers["Accept-Encoding"] = "gzip"
    if scenario.closes:
        headers["Connection"] = "close"
    return headers


def _sample(connection: http.client.HTTPConnection, scenario: Scenario, headers: dict[str, str]) -> tuple[int, bytes]:
    path, form = (text.format(n=1, new=time.monotonic_ns()) for text in (scenario.path, scenario.form))
    connection.request(scenario.method, path, form or None, headers)
    reply = connection.getresponse()
    body = reply.read()
    return reply.status, reply.getheader("Location", "").encode() or body


def prepare(scenario: Scenario, servers: Servers) -> None:
    def send(method: str, path: str, body: str) -> None:
        with contextlib.closing(_connect(scenario, servers)) as connection:
            connection.request(method, path, body, {"Authorization": f"Bearer {ADMIN_TOKEN}"})
            if connection.getresponse().status != 200:
                raise servers.gateway.failure(f"refused {method} {path}")

    ours = not servers.runs_peer_lua
    if scenario.consumers:
        consumers.create(scenario.keys, servers)
    elif scenario.crowd:
        crowd.create(scenario, servers)
    elif scenario.links == "clicks":
        conditions = {"device": "ios", "language": "de", "country": "SE", "query": "from=mail"}
        rules = [{name: value, "url": "https://example.com/other"} for name, value in conditions.items()]
        more = "&rules=" + json.dumps(rules) if scenario.rules else ""
        send("POST", "/api/create", f"custom_code={LINK}&url={TARGET}{more}")
    elif scenario.stock is not None and ours:
        send("PUT", f"/admin/api/sales/{SALE}", json.dumps({"total": scenario.stock}))
    elif scenario.stock is not None:
        servers.ask_redis("SET", f"stock:{SALE}", str(scenario.stock))
    elif scenario.cached and servers.runs_peer_lua:
        servers.ask_redis("SET", "cache:item", FROM_BACKEND.decode())
    elif scenario.cached:
        send("GET", scenario.path, "")


def _connect(scenario: Scenario, servers: Servers) -> http.client.HTTPConnection:
    if not scenario.tls:
        return http.client.HTTPConnection("127.0.0.1", servers.port, timeout=GRACE_SECONDS)
    trust = ssl.create_default_context(cafile=servers.folder / "site.pem")
    return http.client.HTTPSConnection("127.0.0.1", servers.tls_port, timeout=GRACE_SECONDS, context=trust)


def _wrk_command(scenario: Scenario, port: int, seconds: int) -> list[str]:
    return ["wrk", "--threads", "1", "--connections", str(CONNECTIONS), "--duration", f"{seconds}s",
            "--timeout", f"{GRACE_SECONDS}s", "--script", str(SCRIPT),
            *(f"--header={name}: {value}" for name, value in _headers(scenario).items()),
            f"{'https' if scenario.tls else 'http'}://127.0.0.1:{port}", "--",
            scenario.method, scenario.path, str(scenario.keys), scenario.form]


def _h2load_command(scenario: Scenario, port: int, seconds: int) -> list[str]:
    return ["h2load", f"--clients={HTTP2_CONNECTIONS}", f"--max-concurrent-streams={HTTP2_STREAMS}",
            f"--duration={seconds}", *(f"--header={name}: {value}" for name, value in _headers(scenario).items()),
            f"http://127.0.0.1:{port}{scenario.path.format(n=1)}"]


def _h2load_result(output: str, seconds: int, samples: Counter[tuple[int, bytes]]) -> Load:
    done, errored, client_errors, server_errors = (int(re.findall(rf"(\d+) {word}", output)[-1])
                                                   for word in ("done", "errored", "4xx", "5xx"))
    # h2load gives percentiles only by logging every request, which would slow it.
    return Load(done, client_errors + server_errors, errored, seconds, math.nan, samples)


def apply(scenario: Scenario, servers: Servers, core: str, seconds: int) -> Load:
    connection = _connect(scenario, servers)
    command = (_h2load_command(scenario, servers.http2_port, seconds) if scenario.http2
               else _wrk_command(scenario, connection.port, seconds))
    headers = _headers(scenario)
    if servers.header_file.exists():
        command.append(str(servers.header_file))
        name, value = servers.header_file.read_text().splitlines()[0].split(": ")
        headers[name] = value
    deadline = time.monotonic() + seconds + GRACE_SECONDS
    samples: Counter[tuple[int, bytes]] = Counter()
    with Process(command[0], command, core, servers.folder) as generator, contextlib.closing(connection):
        while generator.running():
            if time.monotonic() > deadline:
                raise generator.failure("did not finish")
            try:
                samples[_sample(connection, scenario, headers)] += 1
            except (OSError, http.client.HTTPException) as error:
                raise servers.gateway.failure(f"failed a request: {error!r}") from error
            time.sleep(SAMPLE_INTERVAL)
        try:
            if scenario.http2:
                return _h2load_result(generator.output(), seconds, samples)
            return Load(samples=samples, **json.loads(generator.output().splitlines()[-1]))
        except (IndexError, ValueError) as error:
            raise generator.failure("gave no result") from error
