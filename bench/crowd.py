"""Fills the waiting room's queue, and writes the cookies of visitors from all along it for the load generator."""

import contextlib
import http.client
import subprocess

from .scenarios import Scenario
from .servers import Servers

PARTS = 10


def _join(connection: http.client.HTTPConnection, path: str) -> str:
    connection.request("GET", path)
    reply = connection.getresponse()
    reply.read()
    return reply.getheader("Set-Cookie", "").partition(";")[0]


def create(scenario: Scenario, servers: Servers) -> None:
    cookies: list[str] = []
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", servers.port, timeout=30)) as connection:
        for _ in range(PARTS):
            subprocess.run(["h2load", "--clients=8", "--max-concurrent-streams=100", f"-n{scenario.crowd // PARTS}",
                            f"http://127.0.0.1:{servers.http2_port}{scenario.path}"],
                           check=True, capture_output=True, timeout=120)
            cookies += (_join(connection, scenario.path) for _ in range(scenario.keys // PARTS))
    if cookies:
        servers.header_file.write_text("".join(f"Cookie: {cookie}\n" for cookie in cookies))
