"""Measures one side for one round, and alternates the sides into a comparison."""

import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from . import load, servers
from .checks import check_counts, check_replies
from .machine import Cores, choose_cores
from .scenarios import Scenario
from .servers import SLUICE

WARM_UP_SECONDS = 1
LARGEST_SIZE_RATIO = 1.1  # speed that comes from compressing less does not count
MAX_SECONDS = 45  # a round must end before its 60-second windows expire, or their counts could not be checked


@dataclass(frozen=True)
class Round:
    cpu_us: float  # per request, gateway and Redis together
    redis_cpu_us: float
    requests_per_second: float
    p99_ms: float
    memory_mib: float  # the gateway's
    body_bytes: int  # of the largest reply that was sampled


@dataclass(frozen=True)
class Comparison:
    scenario: Scenario
    layout: str
    rounds: dict[str, list[Round]]  # by side

    def ratios(self, peer: str) -> list[float]:
        return [theirs.cpu_us / ours.cpu_us for theirs, ours in zip(self.rounds[peer], self.rounds[SLUICE])]

    @property
    def best_peer(self) -> str:
        return min(self.scenario.peers, key=lambda peer: statistics.median(self.ratios(peer)))

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios(self.best_peer))

    @property
    def met(self) -> bool:
        if self.scenario.gzip and self.size_ratio > LARGEST_SIZE_RATIO:
            return False
        return self.ratio >= self.scenario.target

    @property
    def size_ratio(self) -> float:
        """Sluice's body over the peer's."""
        return self.rounds[SLUICE][0].body_bytes / self.rounds[self.best_peer][0].body_bytes


def _measure(scenario: Scenario, running: servers.Servers, core: str, seconds: int) -> tuple[Round, load.Load]:
    before = running.cpu_seconds()
    sent = load.apply(scenario, running, core, seconds)
    gateway, redis = (after - earlier for earlier, after in zip(before, running.cpu_seconds()))
    check_replies(scenario, running, sent)
    requests = sent.requests + sent.samples.total()
    return Round(cpu_us=(gateway + redis) * 1e6 / requests, redis_cpu_us=redis * 1e6 / requests,
                 requests_per_second=sent.requests / sent.seconds, p99_ms=sent.p99_ms,
                 memory_mib=running.gateway.memory_mib(),
                 body_bytes=max((len(body) for _, body in sent.samples), default=0)), sent


def _summary(result: Round) -> str:
    return (f"{result.cpu_us:.1f} µs a request ({result.redis_cpu_us:.1f} in Redis), "
            f"{result.requests_per_second:,.0f} a second, p99 {result.p99_ms:.1f} ms, {result.body_bytes:,} bytes")


def run_round(scenario: Scenario, side: str, sluice: Path, cores: Cores, seconds: int) -> Round:
    with servers.start(side, sluice, cores, scenario) as running:
        load.prepare(scenario, running)
        _, warm_up = _measure(scenario, running, cores.load, WARM_UP_SECONDS)
        result, sent = _measure(scenario, running, cores.load, seconds)
        check_counts(scenario, running, [warm_up, sent])
    return result


def compare(scenario: Scenario, layout: str, sluice: Path, rounds: int, seconds: int) -> Comparison:
    cores = choose_cores(layout)
    sides = [SLUICE, *scenario.peers, *scenario.references]
    results: dict[str, list[Round]] = {side: [] for side in sides}
    for number in range(1, rounds + 1):
        for side in sides:
            job = scenario if side == SLUICE else scenario.for_peer or scenario
            result = run_round(job, side, sluice, cores, seconds)
            results[side].append(result)
            print(f"{scenario.name}, {layout}, round {number}/{rounds}, {side}: {_summary(result)}", file=sys.stderr)
    return Comparison(scenario, layout, results)


def hold(scenario: Scenario, layout: str, sluice: Path, seconds: int) -> None:
    """Keeps Sluice alone under load, with its pid on standard output for a profiler."""
    cores = choose_cores(layout)
    with servers.start(SLUICE, sluice, cores, scenario) as running:
        load.prepare(scenario, running)
        _measure(scenario, running, cores.load, WARM_UP_SECONDS)
        print(running.gateway.pid, flush=True)
        result, _ = _measure(scenario, running, cores.load, seconds)
    print(f"{scenario.name}, {layout}, {SLUICE}: {_summary(result)}", file=sys.stderr)
