"""The memory that a gateway needs for requests that wait on a backend which does not answer."""

import contextlib
import resource
import socket
import statistics
from collections.abc import Iterator
from pathlib import Path

from . import servers
from .load import GRACE_SECONDS, USER_AGENT
from .machine import choose_cores
from .scenarios import SCENARIOS

REQUESTS = 5000
HEAD = ["Gateway", "MiB when idle", f"MiB with {REQUESTS:,} waiting", "KiB for each"]
REQUEST = f"GET /silent HTTP/1.1\r\nHost: 127.0.0.1\r\nUser-Agent: {USER_AGENT}\r\n\r\n".encode()


def _measure(side: str, sluice: Path) -> tuple[float, float]:
    with contextlib.ExitStack() as stack:
        running = stack.enter_context(servers.start(side, sluice, choose_cores("apart"), SCENARIOS["proxy"]))
        backend = stack.enter_context(socket.create_server(("127.0.0.1", running.silent_port)))
        backend.settimeout(GRACE_SECONDS)
        idle = running.gateway.memory_mib()
        for _ in range(REQUESTS):
            stack.enter_context(socket.create_connection(("127.0.0.1", running.port))).sendall(REQUEST)
            if not stack.enter_context(backend.accept()[0]).recv(4096).startswith(b"GET /silent"):
                raise running.gateway.failure("did not pass a request on")
        full = running.gateway.memory_mib()
    return idle, full


def rows(sluice: Path, rounds: int, _seconds: int) -> Iterator[list[str]]:
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    for side in (servers.SLUICE, "nginx"):
        idle, full = (statistics.median(column) for column in zip(*(_measure(side, sluice) for _ in range(rounds))))
        yield [side, f"{idle:.1f}", f"{full:.1f}", f"{(full - idle) * 1024 / REQUESTS:.1f}"]
