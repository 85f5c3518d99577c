"""What all replies share. Statuses, codes and kinds are plain strings, since a newer server may send new ones."""

from typing import Generic, Self, TypeAlias, TypeVar
from uuid import UUID

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

Id: TypeAlias = str | UUID
Item = TypeVar("Item")


class Reply(BaseModel):
    """Fields that this version does not know are kept in `model_extra`, under their names in the API."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="allow",
        frozen=True,
        defer_build=True,
    )


class TaggedReply(Reply):
    @property
    def etag(self) -> str:
        """For `if_match`. An item of a list has the empty tag, which matches nothing."""
        return str(vars(self).get("_etag", ""))

    def _with_etag(self, etag: str) -> Self:
        # Neither a field nor a private attribute, since pydantic compares those, and a listed item would differ.
        vars(self)["_etag"] = etag
        return self


class Page(Reply, Generic[Item]):
    items: list[Item]
    next_cursor: str | None = None


class Citation(Reply):
    ref: int
    doc_id: str
    chunk_id: str | None = None
    title: str
    quote: str


class RunError(Reply):
    code: str
    message: str


class RunEffect(Reply):
    """A call of a tool that is not read-only: `done`, `failed`, `not_run` or `unknown`."""

    call_id: str
    tool_name: str
    status: str


class RepeatedCall(Reply):
    run_id: str
    status: str
