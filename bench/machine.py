"""The hardware, and which core each process gets."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from . import BenchError

LAYOUTS = {"shared": "gateway's core", "apart": "other core"}


@dataclass(frozen=True)
class Cores:
    """Each is a list of cores, as taskset takes it."""

    gateway: str
    load: str  # wrk and the backend
    redis: str


def _physical_core(cpu: int) -> str:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return siblings.read_text() if siblings.exists() else str(cpu)


def choose_cores(layout: str) -> Cores:
    gateway, *others = sorted(os.sched_getaffinity(0))
    if not others:
        raise BenchError("the benchmark needs two cores")
    # Two threads of one core would slow each other down.
    load = next((cpu for cpu in others if _physical_core(cpu) != _physical_core(gateway)), others[0])
    return Cores(str(gateway), str(load), redis=str(gateway if layout == "shared" else load))


def every_core() -> Cores:
    cores = ",".join(map(str, os.sched_getaffinity(0)))
    return Cores(cores, cores, cores)


def describe_hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
            f"Linux {platform.release()}")
