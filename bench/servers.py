"""Starts a gateway with a Redis and a backend of its own, so that no round inherits another's state."""

import contextlib
import os
import secrets
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import BenchError
from .files import FILES
from .machine import Cores
from .process import START_SECONDS, Process, free_ports
from .scenarios import HELLO, ITSELF, Scenario

CONFIG = Path(__file__).parent / "config"
PROGRAMS = Path(__file__).parent.parent / "build" / "bench"
SLUICE = "Sluice"
ADMIN_TOKEN = secrets.token_hex(16)
RedisAddress = tuple[str, ...]  # as redis-cli takes it


def _ask(address: RedisAddress, *words: str) -> list[str]:
    command = ["redis-cli", *address, "--raw", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=30).stdout.split()


@dataclass(frozen=True)
class Servers:
    gateway: Process
    redis_nodes: list[Process]
    port: int
    tls_port: int
    http2_port: int
    silent_port: int  # /silent is proxied to it
    redis_addresses: list[RedisAddress]
    folder: Path
    runs_peer_lua: bool

    @property
    def header_file(self) -> Path:
        """Has a header line for each of a scenario's keys, if they are sent that way."""
        return self.folder / "key-headers"

    def ask_redis(self, *words: str) -> list[str]:
        return _ask(self.redis_addresses[0], *words)

    def ask_each_redis(self, *words: str) -> list[str]:
        return [word for address in self.redis_addresses for word in _ask(address, *words)]

    def cpu_seconds(self) -> tuple[float, float]:
        """The gateway's, and that of all Redis nodes together."""
        return self.gateway.cpu_seconds(), sum(node.cpu_seconds() for node in self.redis_nodes)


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


def _form_cluster(ports: list[int]) -> None:
    subprocess.run(["redis-cli", "--cluster", "create", *(f"127.0.0.1:{port}" for port in ports), "--cluster-yes"],
                   check=True, capture_output=True, timeout=START_SECONDS)
    deadline = time.monotonic() + START_SECONDS
    while not all("cluster_state:ok" in _ask(("-p", str(port)), "CLUSTER", "INFO") for port in ports):
        if time.monotonic() > deadline:
            raise BenchError("the Cluster did not form")
        time.sleep(0.1)


@contextlib.contextmanager
def start(side: str, sluice: Path, cores: Cores, scenario: Scenario,
          wrapper: tuple[str, ...] = ()) -> Iterator[Servers]:
    """`wrapper` is a command, such as a profiler, under which the gateway and Redis run."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sluice-bench-")))
        port, tls_port, http2_port, backend_port, silent_port, replica_port, relay_port, *others = free_ports(13)
        is_cluster = scenario.store == "cluster"
        redis_ports, bus_ports = others[:3 if is_cluster else 1], others[3:]
        redis_port = redis_ports[0]
        is_root = os.geteuid() == 0
        is_private = scenario.store == "private"
        _write_configs(folder, DIR=folder, PORT=port, TLS=tls_port, BACKEND=backend_port, SILENT=silent_port,
                       REDIS=relay_port if scenario.store == "distant" else redis_port,
                       TOPOLOGY="cluster" if is_cluster else "server", WORKERS=scenario.workers,
                       HTTP2=http2_port, TOKEN=ADMIN_TOKEN, STORE="private" if is_private else "main",
                       USER="user root;" if is_root else "", H2O_USER="user: root" if is_root else "")
        _make_certificate(folder)
        _write_files(folder)

        def serve(name: str, command: list[str], core: str, on_port: int) -> Process:
            process = stack.enter_context(Process(name, command, core, folder))
            process.wait_for_port(on_port)
            return process

        nginx = ["nginx", "-e", "stderr", "-p", str(folder), "-c"]
        own_file = "openresty.conf" if scenario.runs_peer_lua else "sluice.conf"
        gateways = {
            SLUICE: [str(sluice), "-p", str(folder), "-c", str(folder / own_file)],
            "nginx": [*nginx, "nginx.conf"],
            "OpenResty": [*nginx, "openresty.conf"],
            "bare loop": [str(PROGRAMS / "bare_loop"), str(port)],
            "h2o": ["h2o", "--mode", "worker", "--conf", "h2o.conf"],
            "HAProxy": ["haproxy", "-db", "-f", "haproxy.cfg"],
        }
        gateways[ITSELF] = gateways[SLUICE]
        nodes = []
        for node_port, bus_port in zip(redis_ports, bus_ports):
            command = [*wrapper, "redis-server", "./redis.conf", "--port", str(node_port)]
            if is_cluster:
                command += ["--cluster-enabled", "yes", "--cluster-port", str(bus_port),
                            "--cluster-config-file", f"nodes-{node_port}.conf"]
            nodes.append(serve(f"Redis-{node_port}", command, cores.redis, node_port))
        if is_cluster:
            _form_cluster(redis_ports)
        if scenario.store == "distant":
            relay = [str(PROGRAMS / "delay_relay"), str(relay_port), str(redis_port), "1000"]
            serve("relay", relay, cores.load, relay_port)
        if scenario.store == "replica":
            serve("replica", ["redis-server", "./redis.conf", "--port", str(replica_port),
                              "--replicaof", "127.0.0.1", str(redis_port)], cores.load, replica_port)
            subprocess.run(["redis-cli", "-p", str(redis_port), "WAIT", "1", "20000"], check=True, capture_output=True)
        serve("backend", [*nginx, "backend.conf"], cores.load, backend_port)
        gateway = serve(side, [*wrapper, *gateways[side]], cores.gateway, port)
        addresses = [("-s", str(folder / "data" / "redis.sock")) if is_private else ("-c", "-p", str(node_port))
                     for node_port in redis_ports]
        yield Servers(gateway, nodes, port, tls_port, http2_port, silent_port, addresses, folder,
                      side == "OpenResty" or scenario.runs_peer_lua)
