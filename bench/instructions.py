"""Counts instructions outside the kernel with callgrind, which a machine's drifting speed does not disturb."""

import re
import subprocess
from pathlib import Path

from . import load, servers
from .checks import check_replies
from .machine import choose_cores
from .process import Process
from .scenarios import Scenario

CALLGRIND = ("valgrind", "--tool=callgrind", "--quiet", "--callgrind-out-file=callgrind.%p")
WARM_UP_SECONDS = 2


def _control(option: str, process: Process) -> None:
    subprocess.run(["callgrind_control", option, str(process.pid)], check=True, capture_output=True, timeout=60)


def _counted(process: Process, folder: Path) -> int:
    _control("--dump", process)
    summary = re.search(r"^summary: (\d+)", (folder / f"callgrind.{process.pid}.1").read_text(), re.MULTILINE)
    if not summary:
        raise process.failure("left no count of instructions")
    return int(summary[1])


def count(scenario: Scenario, layout: str, sluice: Path, seconds: int) -> tuple[float, float]:
    """For one request: Sluice's, and Redis's."""
    cores = choose_cores(layout)
    with servers.start(servers.SLUICE, sluice, cores, scenario, CALLGRIND) as running:
        load.prepare(scenario, running)
        load.apply(scenario, running, cores.load, WARM_UP_SECONDS)
        processes = (running.gateway, *running.redis_nodes)
        for process in processes:
            _control("--zero", process)
        sent = load.apply(scenario, running, cores.load, seconds)
        gateway, redis = (_counted(process, running.folder) for process in processes)
        check_replies(scenario, running, sent)
    requests = sent.requests + sent.samples.total()
    return gateway / requests, redis / requests
