"""A pinned child process that is measured, and always stopped, together with its own children."""

import contextlib
import ctypes
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

from . import BenchError

START_SECONDS = 30
STOP_SECONDS = 5


def free_ports(count: int) -> list[int]:
    # All stay bound until the last is chosen, so that they differ.
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        ports = [listener.getsockname()[1] for listener in listeners]
    return ports


def _cpu_seconds(pid: int) -> float:
    """The process's clock also covers its threads that have ended."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


class Process:
    def __init__(self, name: str, command: list[str], core: str, folder: Path) -> None:
        self.name = name
        self._log = folder / f"{name}.log"
        # The parent-death signal stops the child even if the benchmark is killed outright.
        pinned = ["setpriv", "--pdeathsig", "TERM", "taskset", "--cpu-list", core, *command]
        with self._log.open("wb") as log:
            self._child = subprocess.Popen(pinned, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                           start_new_session=True)
        self.pid = self._child.pid

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(STOP_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()

    def running(self) -> bool:
        return self._child.poll() is None

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def failure(self, what: str) -> BenchError:
        return BenchError("\n  ".join([f"{self.name} {what}", *self.output().splitlines()[-5:]]))

    def wait_for_port(self, port: int) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.running() and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
                return
            time.sleep(0.02)
        raise self.failure("did not start")

    def cpu_seconds(self) -> float:
        return sum(_cpu_seconds(int(member.name)) for member in self._family())

    def memory_mib(self) -> float:
        """The proportional set size, which counts once the pages that nginx's master and worker share."""
        rollups = "".join((member / "smaps_rollup").read_text() for member in self._family())
        return sum(int(kib) for kib in re.findall(r"^Pss:\s+(\d+)", rollups, re.MULTILINE)) / 1024

    def _family(self) -> list[Path]:
        if not self.running():
            raise self.failure("exited")
        members = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                # By session, since Sluice gives its private Redis a process group of its own.
                if os.getsid(int(entry.name)) == self.pid:
                    members.append(entry)
        return members
