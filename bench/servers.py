"""Starts a gateway with a Redis and a backend of its own, so that no round inherits another's state."""

import contextlib
import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .files import FILES
from .machine import Cores
from .process import Process, free_ports
from .scenarios import HELLO, ITSELF, Scenario

CONFIG = Path(__file__).parent / "config"
BARE_LOOP = Path(__file__).parent.parent / "build" / "bench" / "bare_loop"
SLUICE = "Sluice"
ADMIN_TOKEN = secrets.token_hex(16)


@dataclass(frozen=True)
class Servers:
    gateway: Process
    redis: Process
    port: int
    tls_port: int
    http2_port: int
    redis_address: tuple[str, str]  # as redis-cli takes it
    folder: Path
    runs_peer_lua: bool

    @property
    def header_file(self) -> Path:
        """Has a header line for each of a scenario's keys, if they are sent that way."""
        return self.folder / "key-headers"

    def ask_redis(self, *words: str) -> list[str]:
        command = ["redis-cli", *self.redis_address, "--raw", *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=30).stdout.split()


def _write_configs(folder: Path, **values: object) -> None:
    for template in CONFIG.iterdir():
        text = template.read_text()
        for name, value in values.items():
            text = text.replace(f"@{name}@", str(value))
        (folder / template.name).write_text(text)


def _write_files(folder: Path) -> None:
    (folder / "hello.txt").write_bytes(HELLO)
    (folder / "files").mkdir()
    for name, content in FILES.items():
        (folder / "files" / name).write_bytes(content)


def _make_certificate(folder: Path) -> None:
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
                    "-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1",
                    "-out", "site.pem", "-keyout", "site.key"], cwd=folder, check=True, capture_output=True)


@contextlib.contextmanager
def start(side: str, sluice: Path, cores: Cores, scenario: Scenario,
          wrapper: tuple[str, ...] = ()) -> Iterator[Servers]:
    """`wrapper` is a command, such as a profiler, under which the gateway and Redis run."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sluice-bench-")))
        port, tls_port, http2_port, redis_port, backend_port, replica_port = free_ports(6)
        is_root = os.geteuid() == 0
        is_private = scenario.store == "private"
        _write_configs(folder, DIR=folder, PORT=port, TLS=tls_port, REDIS=redis_port, BACKEND=backend_port,
                       HTTP2=http2_port, TOKEN=ADMIN_TOKEN, STORE="private" if is_private else "main",
                       USER="user root;" if is_root else "", H2O_USER="user: root" if is_root else "")
        _make_certificate(folder)
        _write_files(folder)

        def serve(name: str, command: list[str], core: int, on_port: int) -> Process:
            process = stack.enter_context(Process(name, command, core, folder))
            process.wait_for_port(on_port)
            return process

        nginx = ["nginx", "-e", "stderr", "-p", str(folder), "-c"]
        own_file = "openresty.conf" if scenario.runs_peer_lua else "sluice.conf"
        gateways = {
            SLUICE: [str(sluice), "-p", str(folder), "-c", str(folder / own_file)],
            "nginx": [*nginx, "nginx.conf"],
            "OpenResty": [*nginx, "openresty.conf"],
            "bare loop": [str(BARE_LOOP), str(port)],
            "h2o": ["h2o", "--mode", "worker", "--conf", "h2o.conf"],
            "HAProxy": ["haproxy", "-db", "-f", "haproxy.cfg"],
        }
        gateways[ITSELF] = gateways[SLUICE]
        redis = serve("Redis", [*wrapper, "redis-server", "./redis.conf"], cores.redis, redis_port)
        if scenario.store == "replica":
            serve("replica", ["redis-server", "./redis.conf", "--port", str(replica_port),
                              "--replicaof", "127.0.0.1", str(redis_port)], cores.load, replica_port)
            subprocess.run(["redis-cli", "-p", str(redis_port), "WAIT", "1", "20000"], check=True, capture_output=True)
        serve("backend", [*nginx, "backend.conf"], cores.load, backend_port)
        gateway = serve(side, [*wrapper, *gateways[side]], cores.gateway, port)
        address = ("-s", str(folder / "data" / "redis.sock")) if is_private else ("-p", str(redis_port))
        yield Servers(gateway, redis, port, tls_port, http2_port, address, folder,
                      side == "OpenResty" or scenario.runs_peer_lua)
