"""One replica of a service as a `ports serve` process, and the settings by which replicas find each other."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from ports_cli.loopback import HOST

PROBE_SECONDS = 3


def serve_command(service: str) -> list[str | Path]:
    # -P keeps the working directory off the import path, as it is for the `ports` script.
    return [sys.executable, "-P", "-m", "ports_cli", "serve", service]


def listen_settings(port: int | None, ops_port: int) -> dict[str, str]:
    return {"PORTS_OPS_LISTEN": f"{HOST}:{ops_port}"} | ({"PORTS_LISTEN": f"{HOST}:{port}"} if port else {})


def peer_settings(ports: Mapping[str, Sequence[int]]) -> dict[str, str]:
    """What the gateway needs, given the ports of each service's replicas."""

    def grpc_target(service: str) -> str:
        return "ipv4:" + ",".join(f"{HOST}:{port}" for port in ports[service])

    return {
        "PORTS_ADMISSION_ADDRESS": grpc_target("admission"),
        "PORTS_STREAMER_ADDRESS": grpc_target("streamer"),
        "PORTS_MCP_URL": f"http://{HOST}:{ports['mcp'][0]}",
    }


async def says_ready(ops_port: int) -> bool:
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            reader, writer = await asyncio.open_connection(HOST, ops_port)
            with closing(writer):
                writer.write(b"GET /readyz HTTP/1.0\r\n\r\n")
                return b" 200 " in await reader.readline()
    except OSError:
        return False
