"""How client commands reach the API: PORTS_URL and PORTS_API_KEY, or else the running stack."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ports_cli.data_folder import DataFolder
from ports_cli.errors import CommandError
from ports_client import Ports, PortsError


@contextmanager
def connect() -> Iterator[Ports]:
    try:
        with _client() as ports:
            yield ports
    except PortsError as error:
        raise CommandError(str(error)) from None


def _client() -> Ports:
    if os.environ.get("PORTS_URL"):
        return Ports()  # the local stack's key is never sent to an address from elsewhere
    folder = DataFolder.find()
    if stack := folder.running_stack():
        # A proxy that the environment names could not reach this machine's loopback.
        return Ports(stack.url, os.environ.get("PORTS_API_KEY") or stack.api_key, trust_env=False)
    raise CommandError(
        f"no stack is running in {folder.path}; start `ports up`, or set PORTS_DATA_DIR, or PORTS_URL and PORTS_API_KEY"
    )
