"""The newest steps of a followed run, each made into a frame once for all its readers."""

from collections import deque
from collections.abc import Sequence
from itertools import islice

from ports_common.auth.callers import Caller
from ports_protos.v1.runs_pb2 import Step
from ports_protos.v1.streamer_pb2 import Frame
from ports_streamer.frames import step_frame

WINDOW_STEPS = 256
WINDOW_CHARACTERS = 1_000_000


class SharedStep:
    def __init__(self, step: Step) -> None:
        self.characters = len(step.input_json) + len(step.output_json)
        self._step = step
        self._frames: dict[bool, Frame | None] = {}

    def frame(self, caller: Caller) -> Frame | None:
        """All that a step's frame depends on is whether its reader is an end user."""
        audience = caller.end_user is None
        if audience not in self._frames:
            self._frames[audience] = step_frame(self._step, caller)
        return self._frames[audience]


class StepWindow:
    def __init__(self, first: int) -> None:
        # The index of the step that comes next.
        self.end = first
        self._steps: deque[SharedStep] = deque()
        self._characters = 0

    @property
    def known_steps(self) -> int:
        """How many the run has at least. An empty window proves nothing, since a reader chose where it starts."""
        return self.end if self._steps else 0

    def since(self, first: int) -> list[SharedStep]:
        """Nothing, if the window has moved past `first`."""
        start = self.end - len(self._steps)
        return list(islice(self._steps, first - start, None)) if first >= start else []

    def add(self, found: Sequence[Step]) -> None:
        steps = list(map(SharedStep, found))
        self._steps.extend(steps)
        self._characters += sum(step.characters for step in steps)
        self.end += len(steps)
        while len(self._steps) > 1 and (len(self._steps) > WINDOW_STEPS or self._characters > WINDOW_CHARACTERS):
            self._characters -= self._steps.popleft().characters
