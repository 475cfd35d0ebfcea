"""Latency and CPU time at a fixed rate, with Redis 1 ms away. The gateway is far from full, as it is in production."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from . import load, servers
from .machine import choose_cores
from .process import Process
from .scenarios import SCENARIOS, Scenario

HEAD = ["Scenario", "Gateway", "Median ms", "p99 ms", "Gateway µs a request", "Redis µs a request"]
RATE = 5000
CLIENTS = 200


def _send(scenario: Scenario, running: servers.Servers, core: str, seconds: int) -> list[float]:
    """Returns each request's latency in milliseconds."""
    log = running.folder / "latencies"
    log.unlink(missing_ok=True)
    per_client = RATE // CLIENTS
    # The clients start one millisecond apart, so that they do not all send at the same moments.
    command = ["h2load", "--h1", f"--clients={CLIENTS}", f"--rate={RATE // 1000}", "--rate-period=1ms",
               f"--rps={per_client}", f"--requests={RATE * seconds}", f"--log-file={log}",
               f"--header=User-Agent: {load.USER_AGENT}", f"http://127.0.0.1:{running.port}{scenario.path.format(n=1)}"]
    deadline = time.monotonic() + seconds + load.GRACE_SECONDS
    with Process("h2load", command, core, running.folder) as generator:
        while generator.running():
            if time.monotonic() > deadline:
                raise running.gateway.failure(f"did not keep up with {RATE} requests a second")
            time.sleep(0.1)
    rows = [line.split("\t") for line in log.read_text().splitlines()]
    if len(rows) != RATE * seconds or any(int(status) != scenario.status for _, status, _ in rows):
        raise running.gateway.failure("failed some requests")
    return [int(microseconds) / 1000 for _, _, microseconds in rows]


def _measure(scenario: Scenario, side: str, sluice: Path, seconds: int) -> tuple[float, ...]:
    cores = choose_cores("apart")
    with servers.start(side, sluice, cores, scenario) as running:
        load.prepare(scenario, running)
        _send(scenario, running, cores.load, 1)
        before = running.cpu_seconds()
        latencies = _send(scenario, running, cores.load, seconds)
        cpu = [(after - earlier) * 1e6 / len(latencies) for earlier, after in zip(before, running.cpu_seconds())]
    return statistics.median(latencies), statistics.quantiles(latencies, n=100)[-1], *cpu


def rows(sluice: Path, rounds: int, seconds: int) -> Iterator[list[str]]:
    for name in ("limit", "redirect", "cached"):
        scenario = replace(SCENARIOS[name], store="distant")
        for side in (servers.SLUICE, *scenario.peers):
            results = [_measure(scenario, side, sluice, seconds) for _ in range(rounds)]
            yield [name, side, *(f"{statistics.median(column):.1f}" for column in zip(*results))]
