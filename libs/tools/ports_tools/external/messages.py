"""Reads a server's response one whole message at a time: its body or, in an event stream, each event."""

import math
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext

from ports_tools.external.intake import SMALL_MESSAGE_BYTES

# A blank line. Each of the two line ends is CR LF, CR or LF.
_EVENT_END = re.compile(rb"\n\n|\r\r\n?|\n\r\n?")
_DATA = b"data:"
_Wait = Callable[[], AbstractAsyncContextManager[None]]


class Messages:
    def __init__(
        self,
        next_chunk: Callable[[], Awaitable[bytes]],
        room: _Wait,
        turn_to_read: _Wait,
        *,
        are_events: bool,
    ) -> None:
        """`next_chunk` gives an empty one only at the end."""
        self._next_chunk, self._room, self._turn_to_read, self._are_events = next_chunk, room, turn_to_read, are_events
        # Of the message that is being read, and what has arrived beyond its end.
        self._pieces: list[bytes] = []
        self._beyond = b""

    @asynccontextmanager
    async def next(self) -> AsyncIterator[bytes]:
        """Empty at the end. A large message holds its room until the block is left."""
        async with AsyncExitStack() as stack:
            try:
                if not await self._read_to_end(SMALL_MESSAGE_BYTES):
                    await stack.enter_async_context(self._room())
                    await self._read_to_end(math.inf, self._turn_to_read)
                message = b"".join(self._pieces)
            finally:
                self._pieces.clear()  # a traceback may keep this object long after its room is given back
            yield message

    async def _read_to_end(self, most: float, turn: _Wait = nullcontext) -> bool:
        """False if it stops short of the end, after more than `most` bytes."""
        size = 0
        while size <= most:
            async with turn():
                chunk, self._beyond = self._beyond or await self._next_chunk(), b""
            if not chunk:
                return True
            last = self._pieces[-1][-1:] if self._pieces else b""
            if self._are_events and (blank := _EVENT_END.search(last + chunk)):
                end = blank.end() - len(last)
                # After a last CR the SDK would wait to see whether LF follows, which may take until the next event.
                self._pieces += [chunk[:end], b"\n" if blank[0].endswith(b"\r") else b""]
                self._beyond = chunk[end:]
                return True
            self._pieces.append(chunk)
            size += len(chunk)
        return False


def data_of(event: bytes) -> bytes:
    return b"\n".join(line.removeprefix(_DATA) for line in event.splitlines() if line.startswith(_DATA))


def with_data(event: bytes, data: bytes) -> bytes:
    """`data` must be one line."""
    other_fields = [line for line in event.splitlines() if line and not line.startswith(_DATA)]
    return b"\n".join([*other_fields, _DATA + data, b"\n"])
