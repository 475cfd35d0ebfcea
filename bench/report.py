"""The results, as Markdown and as JSON."""

import dataclasses
import json
import math
import statistics
from collections.abc import Iterable

from .load import CONNECTIONS, HTTP2_CONNECTIONS, HTTP2_STREAMS
from .machine import LAYOUTS, describe_hardware
from .rounds import Comparison
from .servers import SLUICE

FIGURES = {
    "CPU µs a request": ("cpu_us", ".1f"),
    "Requests a second": ("requests_per_second", ",.0f"),
    "p99 ms": ("p99_ms", ".1f"),
    "Memory MiB": ("memory_mib", ".1f"),
}


def _cells(result: Comparison, peer: str) -> list[str]:
    scenario = result.scenario
    ratios = result.ratios(peer)
    cells = [scenario.name, LAYOUTS[result.layout] if scenario.uses_redis else "unused", peer,
             f"**{statistics.median(ratios):.2f}** ({min(ratios):.2f}–{max(ratios):.2f})"]
    has_target = scenario.target > 0 and peer not in scenario.references
    cells += [f"{scenario.target:.1f}", "yes" if result.met else "no"] if has_target else ["", ""]
    for field, style in FIGURES.values():
        medians = (statistics.median(getattr(one, field) for one in result.rounds[side]) for side in (SLUICE, peer))
        cells.append(" / ".join(format(median, style) for median in medians if not math.isnan(median)))
    return cells


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def as_markdown(results: list[Comparison], rounds: int, seconds: int) -> str:
    head = ["Scenario", "Redis", "Peer", "Ratio (range)", "Target", "Met", *FIGURES]
    rows = [_cells(result, peer) for result in results for peer in (result.best_peer, *result.scenario.references)]
    return "\n".join([
        table(head, rows),
        "",
        "The ratio is the peer's CPU time per request over Sluice's, gateway and Redis together. Pairs of figures are",
        "Sluice / peer. Memory is the gateway's proportional set size. The targets are set for Redis on the gateway's",
        f"core. Medians of {rounds} alternating round(s) of {seconds} s, from wrk with {CONNECTIONS} connections,",
        f"or from h2load with {HTTP2_CONNECTIONS} connections of {HTTP2_STREAMS} streams.",
        "",
        f"Hardware: {describe_hardware()}.",
    ])


def as_json(results: list[Comparison], rounds: int, seconds: int) -> str:
    entries = [{
        "scenario": result.scenario.name,
        "layout": result.layout,
        "peer": result.best_peer,
        "ratio": result.ratio,
        "target": result.scenario.target,
        "met": result.met,
        "rounds": {side: [dataclasses.asdict(one) for one in measured] for side, measured in result.rounds.items()},
    } for result in results]
    return json.dumps({"hardware": describe_hardware(), "rounds": rounds, "seconds": seconds, "results": entries},
                      indent=2).replace("NaN", "null") + "\n"
