"""Finds loopback ports that are free, and that stay free while their server restarts."""

import random
import socket
from contextlib import ExitStack

from ports_common.base.errors import StartupError

HOST = "127.0.0.1"
# Below the range from which Linux and macOS number outgoing connections, one of which could take a port at any time.
PORT_RANGE = range(20_000, 32_000)
MAX_ATTEMPTS = 200


class Reservations(ExitStack):
    """Holds the UDP port of each number that it hands out, so that no other stack on this machine picks the same."""

    def reserve(self, preferred: int | None = None) -> int:
        candidates = random.SystemRandom().sample(PORT_RANGE, MAX_ATTEMPTS)
        for port in [preferred, *candidates] if preferred else candidates:
            marker = socket.socket(type=socket.SOCK_DGRAM)
            try:
                marker.bind((HOST, port))
                socket.create_server((HOST, port)).close()
            except OSError:
                marker.close()
            else:
                self.enter_context(marker)
                return port
        raise StartupError(f"found no free port on {HOST} from {PORT_RANGE.start} to {PORT_RANGE.stop}")
