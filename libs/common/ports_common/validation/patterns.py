"""Regular expressions that tenants write. None of them can take long to compile or to match.

The `regex` library has a time limit for matching and none for compiling, so what compiling would cost is checked first.
"""

import re
from functools import lru_cache

import regex

# Preparing to search for a long literal takes cubic time.
MAX_PATTERN_CHARACTERS = 1000
# The compiler writes out a copy of a repeated part for each time that it must match, and one more.
MAX_COPIED_PARTS = 20_000
# Ordinary patterns are small when compiled, and one schema can have hundreds.
SMALL_COPIED_PARTS = 300
REMEMBERED_SMALL_PATTERNS = 512
REMEMBERED_LARGE_PATTERNS = 32

_TOKEN = re.compile(
    r"""
      (?P<escape>\\(?:[pPN]\{[\w =^:&.-]*\}|.))
    | (?P<set>\[\^?\]?(?:\\.|\[:\^?\w+:\]|(?!\[:)[^\]\\])*\])
    | (?P<open>\((?:\?(?:[:=!>|]|<|P[<=]|[imsau-]+[:)])|(?![?*])))
    | (?P<unsupported>\(|\[(?=.*\[:))
    | (?P<close>\))
    | (?P<repeat>\{(?P<least>\d+)|\+)
    | .
    """,
    re.VERBOSE | re.DOTALL,
)


def check_cost(*patterns: str) -> int:
    """The parts that compiling would copy. Raises ValueError for patterns that, together, would take long."""
    room = MAX_COPIED_PARTS
    for pattern in patterns:
        if len(pattern) > MAX_PATTERN_CHARACTERS:
            raise ValueError(f"a pattern may have at most {MAX_PATTERN_CHARACTERS} characters")
        room -= _copied_parts(pattern, room)
    return MAX_COPIED_PARTS - room


def _copied_parts(pattern: str, room: int) -> int:
    size = copied = last = 0
    starts: list[int] = []  # the size at which each open group began
    for token in _TOKEN.finditer(pattern):
        if token["unsupported"]:
            # Recursion can fill memory in time, and the others could hide a repeat or multiply the size of a part.
            raise ValueError(
                f"recursion, comments and flags other than a, i, m, s and u are not supported, at character"
                f" {token.start() + 1}"
            )
        if token["repeat"]:
            copies = last * int(token["least"] or 1)
            size, copied, last = size + copies, copied + copies, last + copies
            if copied > room:
                raise ValueError(f"the repeat at character {token.start() + 1} is too large or too deeply nested")
        elif token["open"]:
            starts += [] if token[0].endswith(")") else [size]
        elif token["close"]:
            last = size - (starts.pop() if starts else 0) + 1
            size += 1
        else:
            last = 10 if token[0] in (r"\X", r"\R") else 1 + len(token[0]) // 4
            size += last
    return copied


def check_pattern(pattern: str) -> str:
    """Raises ValueError, naming the place, for a pattern that `search` cannot apply."""
    _compiled(pattern)
    return pattern


def search(pattern: str, text: str, seconds: float) -> bool:
    """Raises TimeoutError."""
    return _compiled(pattern).search(text, timeout=seconds) is not None


def _compiled(pattern: str) -> "regex.Pattern[str]":
    return _compiled_if_small(pattern) or _compiled_large(pattern)


@lru_cache(maxsize=REMEMBERED_SMALL_PATTERNS)
def _compiled_if_small(pattern: str) -> "regex.Pattern[str] | None":
    return _compile(pattern) if check_cost(pattern) <= SMALL_COPIED_PARTS else None


@lru_cache(maxsize=REMEMBERED_LARGE_PATTERNS)
def _compiled_large(pattern: str) -> "regex.Pattern[str]":
    return _compile(pattern)


def _compile(pattern: str) -> "regex.Pattern[str]":
    try:
        return regex.compile(pattern, cache_pattern=False)
    except regex.error as error:
        place = "" if error.pos is None else f" at character {error.pos + 1}"  # type: ignore[attr-defined]
        raise ValueError(f"not a regular expression: {error.msg}{place}") from None  # type: ignore[attr-defined]
    except (RecursionError, OverflowError, KeyError):
        raise ValueError("it nests too deeply, or its flags contradict each other") from None
