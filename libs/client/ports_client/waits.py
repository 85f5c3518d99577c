"""The operations on what runs wait for, other than approvals."""

from collections.abc import Callable
from typing import Any, TypeVar, Unpack

import httpx

from ports_client.binding import listing, operation
from ports_client.calls import Call, as_, given, idempotent_post, path
from ports_client.models import Claimed, ClaimedWait, Run, Wait
from ports_client.options import AnswerOptions, ClaimRequestOptions, ListWaitsQuery
from ports_client.shapes import Id, Page

T = TypeVar("T")


class WaitOperations:
    @listing
    def list_waits(self, *, page_size: int | None = None, **filters: Unpack[ListWaitsQuery]) -> Call[Page[Wait]]:
        """The open ones, oldest first."""
        return Call("GET", "/waits", as_(Page[Wait]), given(limit=page_size, **filters))

    @operation
    def answer_wait(self, run_id: Id, wait_id: Id, **answer: Unpack[AnswerOptions]) -> Call[Run]:
        """Give `output`, which may be None, or `error`. The same answer again is harmless, and another is refused."""
        return answer_call(run_id, wait_id, answer, as_(Run))

    @operation
    def post_event(self, run_id: Id, name: str, data: Any = None, *, idempotency_key: str | None = None) -> Call[Run]:
        """It is kept until the run asks for it with `wait_for_event`."""
        return idempotent_post(path("runs", run_id, "events"), Run, given(name=name, data=data), idempotency_key)

    @operation
    def claim_waits(self, agent: str, **options: Unpack[ClaimRequestOptions]) -> Call[list[ClaimedWait]]:
        """Take calls of the agent's served tools, each of which you must then answer. `serve_tools` does both."""
        return claim_call(agent, options)


def answer_call(run_id: Id, wait_id: Id, answer: AnswerOptions, parse: Callable[[httpx.Response], T]) -> Call[T]:
    body = given(**answer) | ({"output": answer["output"]} if "output" in answer else {})
    return Call("POST", path("runs", run_id, "waits", wait_id), parse, body=body, repeatable=True)


def claim_call(agent: str, options: ClaimRequestOptions) -> Call[list[ClaimedWait]]:
    return Call(
        "POST",
        "/waits/claim",
        lambda response: as_(Claimed)(response).items,
        body=given(agent=agent, **options),
        patience_seconds=options.get("wait_seconds") or 0,
    )
