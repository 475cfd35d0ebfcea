"""What a request costs the gateway and Redis, with more workers and more Redis nodes. Nothing is pinned to a core."""

import itertools
import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .machine import every_core
from .rounds import run_round
from .scenarios import SCENARIOS
from .servers import SLUICE

HEAD = ["Scenario", "Workers", "Redis", "Gateway µs a request", "Redis µs a request"]
STORES = {"": "One server", "cluster": "Cluster of three"}


def rows(sluice: Path, rounds: int, seconds: int) -> Iterator[list[str]]:
    for name, workers, store in itertools.product(("limit-keys", "limit", "claim"), (1, 2), STORES):
        scenario = replace(SCENARIOS[name], workers=workers, store=store)
        results = [run_round(scenario, SLUICE, sluice, every_core(), seconds) for _ in range(rounds)]
        gateway = statistics.median(result.cpu_us - result.redis_cpu_us for result in results)
        redis = statistics.median(result.redis_cpu_us for result in results)
        yield [name, str(workers), STORES[store], f"{gateway:.1f}", f"{redis:.1f}"]
