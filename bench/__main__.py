"""The command line."""

import argparse
import signal
import sys
from pathlib import Path

from . import BenchError, fixed_rate, instructions, report, scale, waiting
from .machine import LAYOUTS
from .rounds import MAX_SECONDS, compare, hold
from .scenarios import SCENARIOS

TABLES = {"scale": (scale.HEAD, scale.rows), "fixed-rate": (fixed_rate.HEAD, fixed_rate.rows),
          "waiting": (waiting.HEAD, waiting.rows)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", allow_abbrev=False, description="Compares Sluice with nginx, HAProxy and OpenResty.",
        epilog="Exits with 1 if a round fails its checks. A missed target shows only in the results.")
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help=f"{', '.join(SCENARIOS)} (default: all)")
    add("--rounds", type=int, default=5, help="rounds for each side (default: 5)")
    add("--seconds", type=int, default=5, help="length of a round (default: 5)")
    add("--layout", choices=LAYOUTS, help="Redis on the gateway's core, or on the other (default: both)")
    add("--json", type=Path, metavar="FILE", help="also write every round's figures to FILE")
    add("--hold", type=int, metavar="SECONDS", help="print Sluice's pid and keep it under one scenario's load")
    add("--instructions", action="store_true", help="count the instructions of Sluice and Redis, with no peer")
    add("--table", choices=TABLES, help="in place of scenarios, measure more workers and Redis nodes, latency at a "
        "fixed rate, or the memory of waiting requests")
    add("--sluice", type=Path, metavar="FILE", default=Path(__file__).parent.parent / "build" / "sluice",
        help="measure this binary in place of the one built here")
    options = parser.parse_intermixed_args()

    for name in options.scenarios:
        if name not in SCENARIOS:
            parser.error(f"unknown scenario '{name}'; choose from {', '.join(SCENARIOS)}")
    for name, most in (("rounds", 100), ("seconds", MAX_SECONDS), ("hold", 3600)):
        if (value := getattr(options, name)) is not None and not 1 <= value <= most:
            parser.error(f"--{name} must be from 1 to {most}")
    if options.hold and len(options.scenarios) != 1:
        parser.error("--hold takes exactly one scenario")
    if options.table and options.scenarios:
        parser.error("--table takes no scenario")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")
    if not options.sluice.is_file():
        parser.error(f"there is no binary at {options.sluice}")
    return options


def run(options: argparse.Namespace) -> int:
    sluice = options.sluice.resolve()
    scenarios = [SCENARIOS[name] for name in options.scenarios or SCENARIOS]
    layouts = [options.layout] if options.layout else list(LAYOUTS)
    if options.hold:
        hold(scenarios[0], layouts[0], sluice, options.hold)
        return 0

    if options.table:
        head, rows = TABLES[options.table]
        print(report.table(head, rows(sluice, options.rounds, options.seconds)))
        return 0

    if options.instructions:
        counts = ((each.name, instructions.count(each, layouts[-1], sluice, options.seconds)) for each in scenarios)
        print(report.table(["Scenario", "Sluice", "Redis"],
                           ([name, f"{gateway:,.0f}", f"{redis:,.0f}"] for name, (gateway, redis) in counts)))
        return 0
    results, status = [], 0
    for scenario in scenarios:
        for layout in layouts if scenario.uses_redis else layouts[:1]:
            try:
                results.append(compare(scenario, layout, sluice, options.rounds, options.seconds))
            except BenchError as error:
                print(f"bench: no result for {scenario.name}, {layout}: {error}", file=sys.stderr)
                status = 1
    if results:
        print(report.as_markdown(results, options.rounds, options.seconds))
    if options.json:
        options.json.write_text(report.as_json(results, options.rounds, options.seconds))
    return status


def main() -> int:
    # Leaving by an exception stops the servers and removes their files.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        return run(parse_arguments())
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
