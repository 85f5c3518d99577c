"""Logs in to Postgres with SCRAM bound to the TLS channel, for `channel_binding=require`. asyncpg cannot.

The server proves that it knows the password and that the certificate which we saw is its own. So nobody can stand in
between, even where no authority vouches for that certificate, and no other kind of login is ever answered.
"""

import asyncio
import struct
from typing import Any

from scramp import ScramClient, ScramException

MECHANISM = "SCRAM-SHA-256-PLUS"
MAX_LOGIN_MESSAGE_BYTES = 30_000

# A message's kind and length. One of kind R goes on with the number of a step of the login.
_HEADER = struct.Struct("!cI")
_STEP = struct.Struct("!I")
_ACCEPTED, _OFFER, _CHALLENGE, _PROOF = 0, 10, 11, 12


class BoundLogin(asyncio.Protocol):
    """Answers the server in the driver's place. The driver hears only that it is logged in, or why it is not."""

    def __init__(self, driver: asyncio.Protocol, password: str) -> None:
        self._driver, self._password = driver, password
        self._unread = bytearray()
        self._steps = [_OFFER, _CHALLENGE, _PROOF, _ACCEPTED]
        # Why the server was cut off.
        self.fault: str | None = None

    @property
    def done(self) -> bool:
        return not self._steps and not self.fault

    def attach(self, transport: Any) -> None:
        """For a driver that has been given its transport already."""
        self._transport = transport

    def connection_made(self, transport: Any) -> None:
        self.attach(transport)
        self._driver.connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._driver.connection_lost(error)

    def pause_writing(self) -> None:
        self._driver.pause_writing()

    def resume_writing(self) -> None:
        self._driver.resume_writing()

    def data_received(self, data: bytes) -> None:
        if self.done:
            self._driver.data_received(data)
        elif not self.fault:
            self._unread += data
            try:
                self._read()
            except (ScramException, ValueError, struct.error) as error:
                self.fault = f"channel binding is required, but {error}"
                self._transport.abort()

    def _read(self) -> None:
        while self._steps and len(self._unread) >= _HEADER.size:
            kind, length = _HEADER.unpack_from(self._unread)
            if kind not in b"RE" or not 4 <= length <= MAX_LOGIN_MESSAGE_BYTES:
                raise ValueError("the server does not log in with it")
            if len(self._unread) <= length:
                return
            message = bytes(self._unread[: length + 1])
            if kind == b"E":
                self._driver.data_received(message)
            else:
                [step] = _STEP.unpack_from(message, _HEADER.size)
                self._answer(step, message[_HEADER.size + _STEP.size :])
            if self._steps:
                del self._unread[: len(message)]
        if not self._steps:
            self._driver.data_received(bytes(self._unread))

    def _answer(self, step: int, content: bytes) -> None:
        if step != self._steps[0] or (step == _OFFER and MECHANISM.encode() not in content.split(b"\0")):
            raise ValueError("the server does not log in with it")
        if step == _OFFER:
            channel = "tls-server-end-point", self._transport.get_extra_info("ssl_object")
            # Postgres takes the user's name from the start of the session, and ignores this one.
            self._scram = ScramClient([MECHANISM], "ports", self._password, channel_binding=channel)
            first = self._scram.get_client_first().encode()
            self._send(MECHANISM.encode() + b"\0" + _STEP.pack(len(first)) + first)
        elif step == _CHALLENGE:
            self._scram.set_server_first(content.decode())
            self._send(self._scram.get_client_final().encode())
        elif step == _PROOF:
            self._scram.set_server_final(content.decode())
        del self._steps[0]

    def _send(self, content: bytes) -> None:
        self._transport.write(_HEADER.pack(b"p", len(content) + 4) + content)


class BindingLoop:
    """What the driver takes for the event loop, so that its one TLS connection logs in through a `BoundLogin`."""

    def __init__(self, password: str) -> None:
        self._loop, self._password = asyncio.get_running_loop(), password
        self.login: BoundLogin | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loop, name)

    async def create_unix_connection(self, *_: object) -> None:
        raise ValueError("channel binding is required, but a Unix socket has no TLS")

    async def start_tls(self, *arguments: Any, **options: Any) -> "_BindingTransport":
        return _BindingTransport(await self._loop.start_tls(*arguments, **options), self)

    def stand_before(self, driver: asyncio.Protocol, transport: Any) -> None:
        self.login = BoundLogin(driver, self._password)
        self.login.attach(transport)
        transport.set_protocol(self.login)


class _BindingTransport:
    def __init__(self, transport: Any, loop: BindingLoop) -> None:
        self._transport, self._loop = transport, loop

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def set_protocol(self, driver: asyncio.Protocol) -> None:
        self._loop.stand_before(driver, self._transport)
