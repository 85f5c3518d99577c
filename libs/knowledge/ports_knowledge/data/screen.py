"""Stands between the driver and a workspace's database server, which the driver would trust without limit."""

import asyncio
import re
import socket
import ssl
import struct
from collections.abc import Callable
from typing import Any

from ports_common.database.channel_binding import BoundLogin

# All that a server may send in one session. A fetch of the longest rows fits.
MAX_RECEIVED_BYTES = 10 * 1024 * 1024
MAX_MESSAGES = 50_000
# The server says how often to hash the password, and the driver does it on the event loop. Postgres asks for 4,096.
MAX_HASH_ROUNDS = 200_000

_HEADER = struct.Struct("!cI")
_TLS_REQUEST = struct.pack("!II", 8, 80877103)
_HASH_ROUNDS = re.compile(rb",i=0*(\d{1,20})")


class ScreeningLoop:
    """What the driver takes for the event loop, so that its connections are made here, TLS included."""

    def __init__(
        self, host_name: str, tls: ssl.SSLContext | None, *, tls_required: bool, bound_password: str | None
    ) -> None:
        """With `bound_password`, the login is bound to the TLS channel."""
        self._loop = asyncio.get_running_loop()
        self._host_name, self._tls, self._tls_required = host_name, tls, tls_required
        self._transports: list[asyncio.Transport] = []
        self._bound_password = bound_password
        self._login: BoundLogin | None = None
        self.past_limit: str | None = None

    @property
    def fault(self) -> str | None:
        """Why the server was cut off."""
        return self.past_limit or (self._login.fault if self._login else None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loop, name)

    async def create_connection(
        self, make_driver: Callable[[], asyncio.Protocol], address: str, port: int
    ) -> tuple[asyncio.Transport, asyncio.Protocol]:
        """The connection goes to the address that the guard resolved, but the certificate must be the host's."""
        connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        try:
            connection.setblocking(False)
            await self._loop.sock_connect(connection, (address, port))
            tls = self._tls if self._tls and await self._agrees_to_tls(connection) else None
        except BaseException:
            connection.close()
            raise
        driver = make_driver()
        if self._bound_password is not None:
            self._login = BoundLogin(driver, self._bound_password)
        transport, _ = await self._loop.create_connection(
            lambda: _Screen(self._login or driver, self),
            sock=connection,
            ssl=tls,
            server_hostname=self._host_name if tls else None,
        )
        self._transports.append(transport)
        return transport, driver

    def disconnect(self) -> None:
        """The driver leaves a connection open when it fails on what the server says of itself."""
        for transport in self._transports:
            transport.abort()

    async def _agrees_to_tls(self, connection: socket.socket) -> bool:
        await self._loop.sock_sendall(connection, _TLS_REQUEST)
        answer = await self._loop.sock_recv(connection, 1)
        if answer not in (b"S", b"N"):
            raise ConnectionError("the server is not Postgres")
        if answer == b"N" and self._tls_required:
            raise ConnectionError("the server rejected SSL")
        return answer == b"S"


class _Screen(asyncio.Protocol):
    """Passes on whole messages, until the server goes past a limit."""

    def __init__(self, driver: asyncio.Protocol, loop: ScreeningLoop) -> None:
        self.driver, self._loop = driver, loop
        self._unread = bytearray()
        self._bytes = self._messages = self._hash_rounds = 0

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self.driver.connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self.driver.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self._unread += data
        while len(self._unread) >= _HEADER.size and not self._loop.fault:
            kind, length = _HEADER.unpack_from(self._unread)
            if not kind.isalnum() or length < 4:
                self._cut_off("the server is not Postgres")
            elif self._bytes + length > MAX_RECEIVED_BYTES or self._messages == MAX_MESSAGES:
                self._cut_off(f"the server sent over {MAX_RECEIVED_BYTES >> 20} MiB or {MAX_MESSAGES:,} messages")
            elif len(self._unread) > length:
                self._pass_on(kind, bytes(self._unread[: length + 1]))
            else:
                return

    def _pass_on(self, kind: bytes, message: bytes) -> None:
        del self._unread[: len(message)]
        self._bytes += len(message)
        self._messages += 1
        if kind == b"R":
            self._hash_rounds += sum(map(int, _HASH_ROUNDS.findall(message)))
        if self._hash_rounds > MAX_HASH_ROUNDS:
            self._cut_off(f"the server's scram_iterations may be at most {MAX_HASH_ROUNDS:,}")
        else:
            self.driver.data_received(message)

    def _cut_off(self, fault: str) -> None:
        self._loop.past_limit = fault
        self._transport.abort()
