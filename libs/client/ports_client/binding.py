"""Lets an operation be written once, as a function that returns a `Call`, and be a typed method of both clients."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from inspect import Parameter, signature
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, get_args, overload

from ports_client.calls import Call
from ports_client.shapes import Page

P = ParamSpec("P")
T = TypeVar("T")


class Blocking(Protocol):
    def _perform(self, call: Call[T]) -> T: ...
    def _iterate(self, call: Call[Page[T]]) -> Iterator[T]: ...


class Awaiting(Protocol):
    async def _perform(self, call: Call[T]) -> T: ...
    def _iterate(self, call: Call[Page[T]]) -> AsyncIterator[T]: ...


class operation(Generic[P, T]):
    """A method that returns the call's result or, on the async client, a coroutine that does."""

    def __init__(self, describe: Callable[Concatenate[Any, P], Call[T]]) -> None:
        self._describe = _spelled_out(describe)
        self.__doc__ = describe.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, T]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self if client is None else _bind(self._describe.__get__(client), client._perform)


class listing(Generic[P, T]):
    """A method that iterates over a list's items, and fetches each page when it is reached."""

    def __init__(self, describe: Callable[Concatenate[Any, P], Call[Page[T]]]) -> None:
        self._describe = _spelled_out(describe)
        self.__doc__ = describe.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: Awaiting, owner: type) -> Callable[P, AsyncIterator[T]]: ...
    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, Iterator[T]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self if client is None else _bind(self._describe.__get__(client), client._iterate)


def _spelled_out(describe: Any) -> Any:
    """Replaces `**options: Unpack[Shape]` in its signature with the shape's fields, as type checkers do."""
    own = signature(describe)
    *named, last = own.parameters.values()
    if last.kind is Parameter.VAR_KEYWORD:
        fields = get_args(last.annotation)[0].__annotations__.items()
        named += [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind) for name, kind in fields]
        describe.__signature__ = own.replace(parameters=named)
    return describe


def _bind(describe: Callable[..., Call[Any]], carry_out: Callable[[Call[Any]], object]) -> Callable[..., object]:
    @wraps(describe, updated=())
    def method(*arguments: Any, **options: Any) -> object:
        # The server would pass over a misspelled filter.
        if unknown := options.keys() - signature(describe).parameters.keys():
            raise TypeError(f"{describe.__name__}() got an unexpected keyword argument {min(unknown)!r}")
        return carry_out(describe(*arguments, **options))

    return method
