"""A NATS server with JetStream on loopback."""

import asyncio
import json
from contextlib import closing
from pathlib import Path

from ports_cli.loopback import HOST
from ports_cli.stack.child import Child

PROBE_SECONDS = 2


def nats_url(port: int, password: str) -> str:
    return f"nats://ports:{password}@{HOST}:{port}"


def prepare_nats(program: Path, folder: Path, log_file: Path, *, port: int, password: str) -> Child:
    """Return the server, not yet started. It keeps its streams in `folder/jetstream`."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # In a file, because any user can read a command line.
    config = {
        "listen": f"{HOST}:{port}",
        "authorization": {"user": "ports", "password": password},
        "jetstream": {"store_dir": "."},
    }
    (folder / "nats.conf").write_text(json.dumps(config, indent=2))

    async def greets() -> bool:
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                reader, writer = await asyncio.open_connection(HOST, port)
                with closing(writer):
                    return (await reader.readline()).startswith(b"INFO")
        except OSError:
            return False

    return Child("nats", [program, "--config", "nats.conf"], log_file, env={}, probe=greets, cwd=folder)
