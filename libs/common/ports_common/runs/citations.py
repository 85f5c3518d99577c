"""Turns the `[1]` marks in an answer into citations of passages that were really retrieved."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from uuid import UUID

from ports_common.base.shapes import Shape

MAX_QUOTE_CHARACTERS = 1500
MAX_CITATIONS = 200
MAX_RANGE = 50

_CODE = re.compile(
    r"^[ \t]*(```(?![^\n]*`)|~~~).*?(?:^[ \t]*\1|\Z)|``[^\n]{1,500}?``|`[^`\n]{1,500}`", re.MULTILINE | re.DOTALL
)
_REF = r"\d{1,6}(?: ?[-\u2013] ?\d{1,6})?"
_MARK = rf"\[\^? ?{_REF}(?: ?[,;] ?{_REF}){{0,50}} ?\]"
# A mark that touches a name or a bracket is an index, as in items[3] and grid[1][2]. One before "(" is a link.
_MARKS = re.compile(rf"(?<![A-Za-z0-9_\]])(?:{_MARK})+(?!\((?:https?:|/|#))")
# Some models leave out the space, as in "within 30 days[1]." That ends a clause, and follows a plain word.
_TIGHT_MARKS = re.compile(rf"(?<![^ ])(?P<word>[A-Za-z0-9$'-]{{2,40}})(?:{_MARK})+(?=[.,;:!?](?:\s|$)|$)", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    """A passage that was retrieved."""

    doc_id: str
    chunk_id: str | None
    title: str
    text: str


class Citation(Shape):
    ref: int
    doc_id: UUID
    chunk_id: UUID | None = None
    title: str
    quote: str
    """The passage as it was retrieved, or the start of a long one."""


@dataclass(frozen=True)
class Resolution:
    citations: tuple[Citation, ...]
    invalid_refs: tuple[int, ...]


def cited_refs(text: str) -> list[int]:
    """Each ref that the text cites, once, in order: `[1]`, `[1, 2]`, `[1][2]` and `[1-3]`, but nothing in code."""
    return _refs(text, _MARKS)


def _refs(text: str, pattern: re.Pattern[str]) -> list[int]:
    refs: list[int] = []
    for marks in pattern.finditer(_CODE.sub(" ", text)):
        for item in re.findall(_REF, marks[0].partition("[")[2]):
            first, *rest = map(int, re.findall(r"\d+", item))
            last = rest[0] if rest else first
            refs += range(first, last + 1) if 0 <= last - first < MAX_RANGE else (first, last)
    return list(dict.fromkeys(refs))


def without_marks(text: str) -> str:
    """The text less its citation marks. Code stays as it is."""
    marks = rf"(?P<word>) ?{_MARKS.pattern}" if cited_refs(text) else _TIGHT_MARKS.pattern
    code_or_marks = re.compile(rf"{_CODE.pattern}|{marks}", _CODE.flags)
    return code_or_marks.sub(lambda found: found[0] if found["word"] is None else found["word"], text).strip() or text


def resolve(text: str, sources: Mapping[int, Source]) -> Resolution:
    """A mark without its space may be an index. It counts only if no other mark does, and it is never invalid."""
    refs = sorted(cited_refs(text) or (ref for ref in _refs(text, _TIGHT_MARKS) if ref in sources))
    citations = [_citation(ref, sources[ref]) for ref in refs if ref in sources]
    return Resolution(tuple(citations[:MAX_CITATIONS]), tuple(ref for ref in refs if ref not in sources))


def _citation(ref: int, source: Source) -> Citation:
    return Citation(
        ref=ref,
        doc_id=UUID(source.doc_id),
        chunk_id=UUID(source.chunk_id) if source.chunk_id else None,
        title=source.title,
        quote=source.text[:MAX_QUOTE_CHARACTERS],
    )
