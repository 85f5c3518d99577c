"""The commands on runs, with their limits. The gateway and admission both validate with these."""

from typing import Annotated, Literal, Self, get_args
from uuid import UUID

from pydantic import AfterValidator, Field, JsonValue, model_validator

from ports_common.base.shapes import NOT_BLANK, InputShape
from ports_common.base.text import JsonObject, dump_json

MAX_INPUT_CHARACTERS = 200_000
MAX_DECISION_BYTES = 256 * 1024
MAX_INT32 = 2**31 - 1
MAX_WAIT_SECONDS = 60


def _printable(text: str) -> str:
    if any(character < " " for character in text):
        raise ValueError("must hold no line break or other control character")
    return text


# A caller's own id for something, which must also work in a URL.
Label = Annotated[str, Field(min_length=1, max_length=255), AfterValidator(_printable)]
Metadata = Annotated[
    dict[Annotated[str, Field(min_length=1, max_length=64)], Annotated[str, Field(max_length=1000)]],
    Field(max_length=32),
]
Version = Annotated[int, Field(ge=1, le=MAX_INT32)]
StepIndex = Annotated[int, Field(ge=0, le=MAX_INT32)]
Remark = Annotated[str, Field(max_length=20_000)]


class NewRun(InputShape):
    input: Annotated[str, Field(min_length=1, max_length=MAX_INPUT_CHARACTERS), NOT_BLANK]
    """The task."""
    version: Version | None = None
    """A version other than the current one needs the scope `agents:write`."""
    trigger: Literal["api", "ui"] = "api"
    metadata: Metadata = Field(default_factory=dict)
    """From an end-user token, this becomes the run's `clientMetadata`."""
    subject: Label | None = None
    """Your own id for the end user."""
    thread_id: Label | None = None
    """Shows the run the earlier turns with this id, agent and subject."""
    visible_to_subject: bool = False
    """Lets the subject's end-user tokens reach the run. Always true for a run that a token starts."""
    deltas: bool = False
    """Adds live tokens to the run's stream."""


class Decision(InputShape):
    approval_id: UUID
    decision: Literal["allow", "deny", "resolve"]
    input: JsonObject | None = None
    """With `allow`: arguments to use in place of the model's."""
    output: JsonValue = None
    """With `resolve`: the result to record without running the tool."""
    note: Remark | None = None
    """With `deny`, the model reads it."""
    actor: Label | None = None
    """Your own name for the person who decided."""

    @model_validator(mode="after")
    def _fields_suit_the_decision(self) -> Self:
        if self.input is not None and self.decision != "allow":
            raise ValueError("input goes only with the decision allow")
        if self.output is not None and self.decision != "resolve":
            raise ValueError("output goes only with the decision resolve")
        if self.output is None and self.decision == "resolve":
            raise ValueError("the decision resolve needs output, the result to record")
        if len(dump_json([self.input, self.output]).encode()) > MAX_DECISION_BYTES:
            raise ValueError(f"input and output may be at most {MAX_DECISION_BYTES} bytes")
        return self


class NewFeedback(InputShape):
    kind: Literal["thumbs_up", "thumbs_down", "correction", "bad_citation", "flag"]
    comment: Remark | None = None
    step_index: StepIndex | None = None


FEEDBACK_KINDS: tuple[str, ...] = get_args(NewFeedback.model_fields["kind"].annotation)


class Fork(InputShape):
    from_step: StepIndex
    """The model call to make afresh. The steps before it are copied."""
    version: Version | None = None
    """The default is the version of the run being forked."""
