"""jsonschema's validator with a deadline, and with each keyword replaced that could outlast it or fill memory."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from ports_common.base.text import comparable
from ports_common.validation.patterns import search

_deadline: ContextVar[float] = ContextVar("validation_deadline")


def allow_seconds(seconds: float) -> None:
    """Of this thread's processor time. After that, validating raises TimeoutError."""
    _deadline.set(time.thread_time() + seconds)


def seconds_left() -> float:
    left = _deadline.get() - time.thread_time()
    if left <= 0:
        raise TimeoutError
    return left


def _pattern(validator: Any, pattern: str, instance: Any, _: Any) -> Iterator[ValidationError]:
    if validator.is_type(instance, "string") and not search(pattern, instance, seconds_left()):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _unique_items(validator: Any, unique: bool, instance: Any, _: Any) -> Iterator[ValidationError]:
    """The library compares every pair of objects, with no chance to stop."""
    seen: dict[Hashable, int] = {}
    for index, item in enumerate(instance if unique and validator.is_type(instance, "array") else ()):
        seconds_left()
        if (first := seen.setdefault(comparable(item), index)) != index:
            yield ValidationError(f"item {index} repeats item {first}")


def _multiple_of(validator: Any, factor: float, instance: Any, _: Any) -> Iterator[ValidationError]:
    """The library divides floats, by which 19.99 is no multiple of 0.01."""
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(factor)):
        yield ValidationError(f"{instance!r} is not a multiple of {factor}")


def _any_of(validator: Any, options: list[Any], instance: Any, _: Any) -> Iterator[ValidationError]:
    """The library keeps every error of every option, each with a copy of the value."""
    if not any(_fits(validator, instance, option) for option in options):
        yield ValidationError(f"{instance!r} is not valid under any of the given schemas")


def _one_of(validator: Any, options: list[Any], instance: Any, _: Any) -> Iterator[ValidationError]:
    if (count := sum(_fits(validator, instance, option) for option in options)) != 1:
        yield ValidationError(f"{instance!r} is valid under {count} of the given schemas, and must be under one")


def _fits(validator: Any, instance: Any, schema: Any) -> bool:
    return next(validator.descend(instance, schema), None) is None


def _in_time(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*arguments: Any, **keywords: Any) -> Any:
        seconds_left()
        return function(*arguments, **keywords)

    return checked


_KEYWORDS = {
    **Draft202012Validator.VALIDATORS,
    "pattern": _pattern,
    "uniqueItems": _unique_items,
    "multipleOf": _multiple_of,
    "anyOf": _any_of,
    "oneOf": _one_of,
}
BoundedValidator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {name: _in_time(keyword) for name, keyword in _KEYWORDS.items()}
)
# The schema `false` has no keyword, and its error holds a copy of the value.
BoundedValidator.descend = _in_time(BoundedValidator.descend)
BoundedValidator.iter_errors = _in_time(BoundedValidator.iter_errors)
