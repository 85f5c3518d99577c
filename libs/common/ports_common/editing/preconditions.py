"""`If-Match` and `If-None-Match`, by which a writer says what it believes that it is replacing."""

import re
from dataclasses import dataclass

from ports_common.base.errors import Refusal

_TAG = re.compile(r'(?:W/)?"([^"\s]*)"')
_TAG_LIST = re.compile(rf"[\s,]*(?:{_TAG.pattern}[\s,]*)+")
_ENCODING = re.compile(r"-(?:gzip|br|zstd|deflate)$")
_FORM = "send `*`, or tags as the `ETag` header gave them, with their double quotes"


@dataclass(frozen=True)
class Precondition:
    """The two headers as they were sent, so that a service can pass them on. None is one that was not."""

    if_match: str | None = None
    if_none_match: str | None = None

    def __bool__(self) -> bool:
        return self.if_match is not None or self.if_none_match is not None

    def check(self, what: str, tag: str | None) -> None:
        """Refuse unless it holds for the thing with this tag. None is a thing that is not there."""
        if self.if_match is not None:
            if not _is_well_formed(self.if_match):
                raise Refusal("precondition_failed", f"If-Match: {_FORM}.")
            if tag is None:
                raise Refusal("precondition_failed", f"{what} is no longer there, or never was. Nothing was changed.")
            if not _covers(self.if_match, tag):
                raise Refusal("precondition_failed", f"{what} has changed since it was read. Read it again first.")
        if self.if_none_match is not None:
            if not _is_well_formed(self.if_none_match):
                raise Refusal("precondition_failed", f"If-None-Match: {_FORM}.")
            if tag is not None and _covers(self.if_none_match, tag):
                raise Refusal("precondition_failed", f"{what} already exists. Nothing was changed.")


def _is_well_formed(header: str) -> bool:
    return header.strip() == "*" or bool(_TAG_LIST.fullmatch(header))


def _covers(header: str, tag: str) -> bool:
    """A proxy that compresses adds `W/` or `-gzip` to a tag. It still names the same stored state, so it matches."""
    return header.strip() == "*" or any(f'"{_ENCODING.sub("", given)}"' == tag for given in _TAG.findall(header))
