"""The frames of a run's stream, and the assembly of live tokens into text."""

import json
from datetime import datetime
from typing import Any

from pydantic import Field

from ports_client.shapes import Citation, RepeatedCall, Reply, RunEffect


class Frame(Reply):
    """A frame of a type that this version does not know arrives as a plain `Frame`, with all its fields."""

    type: str


class ToolCall(Reply):
    call_id: str
    name: str
    input: Any = None


class StepFrame(Frame):
    """A stored step. `index` is where a stream can be resumed."""

    index: int
    name: str


class ModelCallFrame(StepFrame):
    status: str = "ok"
    # `turn` and `wrap_up` speak to the caller. The others are the harness's own calls.
    purpose: str = "turn"
    text: str | None = None
    tool_calls: list[ToolCall] = Field(default_factory=list)
    tokens_in: int = 0
    tokens_out: int = 0
    cost_usd: float = 0


class ToolCallFrame(StepFrame):
    call_id: str
    status: str
    # Hidden from end-user tokens.
    input: Any = None
    output: Any = None
    truncated: bool = False


class DeltaFrame(Frame):
    index: int
    attempt: int
    offset: int
    text: str


class SuspendedFrame(Frame):
    approval_id: str
    call_id: str
    tool_name: str
    input: Any = None
    reason: str
    repeats: RepeatedCall | None = None
    expires_at: datetime
    can_decide: bool


class FinalFrame(Frame):
    status: str
    answer: str | None = None
    output: Any = None
    citations: list[Citation] = Field(default_factory=list)
    effects: list[RunEffect] = Field(default_factory=list)
    budget_exceeded: str | None = None
    tokens_in: int = 0
    tokens_out: int = 0
    cost_usd: float = 0


class ErrorFrame(Frame):
    status: str
    code: str
    message: str
    effects: list[RunEffect] = Field(default_factory=list)


_BY_TYPE: dict[str, type[Frame]] = {
    "model_call": ModelCallFrame,
    "tool_call": ToolCallFrame,
    "delta": DeltaFrame,
    "suspended": SuspendedFrame,
    "final": FinalFrame,
    "error": ErrorFrame,
}


def parse_frame(data: str) -> Frame:
    """Raises ValueError for what is not a frame."""
    fields = json.loads(data)
    return _BY_TYPE.get(Frame.model_validate(fields).type, Frame).model_validate(fields)


# A draft is named by its step's index and its attempt.
_NO_DRAFT = (-1, -1)


class LiveText:
    """What the model is saying, from all the frames of a stream, given to `add` in order.

    Live tokens can be lost, repeated or withdrawn. `text` never has a hole: after a lost piece it stops growing until
    the stored step replaces it. After a `final` frame it is the run's answer.
    """

    def __init__(self) -> None:
        self.text = ""
        self._draft = _NO_DRAFT
        self._stored_through = -1

    def add(self, frame: Frame) -> str:
        match frame:
            case DeltaFrame() if frame.index > self._stored_through and (frame.index, frame.attempt) >= self._draft:
                if (frame.index, frame.attempt) > self._draft:
                    self._draft, self.text = (frame.index, frame.attempt), ""
                if frame.offset <= len(self.text):
                    self.text += frame.text[len(self.text) - frame.offset :]
            case StepFrame():
                self._stored_through = max(self._stored_through, frame.index)
                if isinstance(frame, ModelCallFrame) and frame.purpose in ("turn", "wrap_up"):
                    if frame.index >= self._draft[0]:
                        self._draft, self.text = _NO_DRAFT, frame.text or ""
                elif 0 <= self._draft[0] <= frame.index:
                    self._draft, self.text = _NO_DRAFT, ""
            case FinalFrame():
                self.text = frame.answer or ""
            case ErrorFrame():
                self.text = ""
        return self.text
