"""One reader's way through a run: the stored steps, then new ones and live text, then a closing frame."""

from collections.abc import AsyncIterator

from ports_common.auth.callers import Caller
from ports_common.runs.status import ACTIVE, RunStatus
from ports_common.runs.views import awaited_in
from ports_protos.v1.streamer_pb2 import DeltaFrame, Frame
from ports_streamer.frames import closing_frame
from ports_streamer.run_tail import RunTail


async def frames(tail: RunTail, caller: Caller, next_index: int, *, follow: bool) -> AsyncIterator[Frame]:
    announced = None
    live_sent = (-1, 0, 0)  # the index, attempt and offset up to which live text has gone out
    while True:
        changed, run = tail.changed, tail.run
        if next_index < tail.step_count:
            for step in await tail.steps(next_index):
                next_index += 1
                if frame := step.frame(caller):
                    yield frame
            continue
        if run.status not in ACTIVE or (run.status == RunStatus.SUSPENDED and not follow):
            yield closing_frame(run, caller)
            return
        if run.status == RunStatus.SUSPENDED and awaited_in(pause := closing_frame(run, caller)) != announced:
            announced = awaited_in(pause)
            yield pause
        # Text can outrun the steps before it, so it waits until it is next.
        if (live := tail.live) and live.index == next_index and (live.index, live.attempt, live.end) > live_sent:
            offset = live_sent[2] if live_sent[:2] == (live.index, live.attempt) else 0
            live_sent = (live.index, live.attempt, live.end)
            text = live.text[offset:]
            yield Frame(delta=DeltaFrame(index=live.index, attempt=live.attempt, offset=offset, text=text))
        await changed.wait()
