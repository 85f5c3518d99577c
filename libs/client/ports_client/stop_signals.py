"""Turns the first SIGINT or SIGTERM into a request to stop, without taking it from a handler of the program's own."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

# One handler serves every listener, since several servers in one event loop may end in any order.
_listeners: list[Callable[[], None]] = []
_replaced: dict[int, Any] = {}


@contextmanager
def on_stop_signal(listener: Callable[[], None]) -> Iterator[None]:
    """A second signal does what it would have done anyway. Only the main thread hears signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    for number in (signal.SIGINT, signal.SIGTERM):
        if number not in _replaced and signal.getsignal(number) not in (signal.SIG_IGN, None):
            _replaced[number] = signal.signal(number, _handle)
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
        if not _listeners:
            _restore()


def _handle(number: int, frame: FrameType | None) -> None:
    earlier = _replaced.get(number)
    _restore()
    for listener in _listeners:
        listener()
    if callable(earlier) and earlier is not signal.default_int_handler:
        earlier(number, frame)


def _restore() -> None:
    while _replaced:
        number, earlier = _replaced.popitem()
        if signal.getsignal(number) is _handle:
            signal.signal(number, earlier)
