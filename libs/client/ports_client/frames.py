"""Reads the frames of a run's stream, and assembles live tokens into text."""

import json

from ports_client import models
from ports_client.models import DeltaFrame, ErrorFrame, FinalFrame, ModelCallFrame
from ports_client.shapes import Frame, StepFrame

_SHAPES = [getattr(models, name) for name in models.__all__]
_BY_TYPE: dict[str, type[Frame]] = {
    each.model_fields["type"].default: each for each in _SHAPES if issubclass(each, Frame)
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
