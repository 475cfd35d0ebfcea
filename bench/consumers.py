"""Creates a scenario's consumers, and writes their API keys to a file for the load generator."""

import base64
import contextlib
import hashlib
import http.client
import json
import secrets
import subprocess

from .servers import ADMIN_TOKEN, Servers


def _create_for_peer(names: list[str], servers: Servers) -> list[str]:
    keys = [secrets.token_hex(34) for _ in names]
    digests = (base64.b64encode(hashlib.sha1(key.encode()).digest()).decode() for key in keys)
    commands = "".join(f'SET consumer:{digest} "{name} pro"\r\n' for name, digest in zip(names, digests))
    subprocess.run(["redis-cli", *servers.redis_addresses[0], "--pipe"], input=commands.encode(), check=True,
                   capture_output=True, timeout=60)
    return keys


def _create_for_sluice(names: list[str], servers: Servers) -> list[str]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", servers.port, timeout=30)) as connection:
        def send(method: str, path: str, body: str) -> bytes:
            connection.request(method, f"/admin/api/consumers/{path}", body, {"Authorization": f"Bearer {ADMIN_TOKEN}"})
            return connection.getresponse().read()

        for name in names:
            send("PUT", name, '{"plan":"pro"}')
        return [json.loads(send("POST", f"{name}/keys", ""))["data"]["key"] for name in names]


def create(count: int, servers: Servers) -> None:
    names = [f"c{number}" for number in range(count)]
    keys = _create_for_peer(names, servers) if servers.runs_peer_lua else _create_for_sluice(names, servers)
    servers.header_file.write_text("".join(f"X-API-Key: {key}\n" for key in keys))
