"""Follows a run to its end, through any approvals, and turns that end into an exit code."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal, NoReturn

import typer

from ports_cli.client.approval_prompt import ask_for_decision, show_approval
from ports_cli.client.trace import answer_text, ending, show_outcome, show_trace, unknown_effects
from ports_cli.output.safe_text import printable
from ports_cli.output.terminal import note, print_json, say
from ports_client import Frame, Ports, Run, StepFrame, SuspendedFrame

# 1 is a refused command and 2 a mistyped one.
EXIT_CODES = {"succeeded": 0, "failed": 3, "budget_exceeded": 4, "cancelled": 5, "interrupted": 6, "suspended": 7}
EXIT_UNKNOWN_STATUS = 1

OnApproval = Annotated[
    Literal["ask", "wait", "exit"] | None,
    typer.Option(
        help="At an approval: ask here, wait for someone else, or exit with code 7. On a terminal, ask; else exit."
    ),
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only the answer.")]
Detach = Annotated[bool, typer.Option("--detach", "-d", help="Print the run's id and return at once.")]
RunAsJson = Annotated[bool, typer.Option("--json", help="Print only the finished run, as JSON.")]


@dataclass
class Watcher:
    ports: Ports
    run_id: str
    on_approval: str | None = None
    quiet: bool = False
    as_json: bool = False
    _after: int | None = None

    def watch(self) -> NoReturn:
        try:
            run = self.until_settled()
        except KeyboardInterrupt:
            note(f"\nThe run goes on. `ports runs watch {self.run_id}` returns to it, and `ports runs cancel` ends it.")
            raise
        if self.as_json:
            print_json(run)
        elif self.quiet:
            print(printable(answer_text(run)))
            for line in filter(None, (ending(run), unknown_effects(run))):
                note(line)
        else:
            show_outcome(run)
        if run.pending_approval:
            note(f"Decide it with `ports approvals allow {run.id} --approval {run.pending_approval.id}`, or `deny`.")
        raise typer.Exit(EXIT_CODES.get(run.status, EXIT_UNKNOWN_STATUS))

    def until_settled(self) -> Run:
        """Returns the run once it has ended, or waits for an approval that will not be decided here."""
        mode = self.on_approval or ("ask" if sys.stdin.isatty() and not self.as_json else "exit")
        waiting_for = None
        while True:
            last = self._show(self._frames(waiting_for))
            if isinstance(last, SuspendedFrame):
                show_approval(last)
                if mode == "wait" or (mode == "ask" and not last.can_decide):
                    note("Waiting for someone to decide it.")
                    waiting_for = last.approval_id
                    continue
                if mode == "ask" and ask_for_decision(self.ports, self.run_id, last):
                    continue
            run = self.ports.get_run(self.run_id, steps=self.as_json)
            if not run.in_progress:  # it may have been approved or resumed this very moment
                return run

    def _frames(self, waiting_for: str | None) -> Iterable[Frame]:
        """Up to the run's end or its next approval."""
        for frame in self.ports.stream_run(self.run_id, after=self._after, follow=True):
            if isinstance(frame, StepFrame):
                self._after = frame.index
            yield frame
            if isinstance(frame, SuspendedFrame) and frame.approval_id != waiting_for:
                return

    def _show(self, frames: Iterable[Frame]) -> Frame | None:
        if not self.quiet and not self.as_json:
            return show_trace(frames)
        *_, last = frames
        return last


def follow(ports: Ports, run: Run, *, detach: bool, on_approval: str | None, quiet: bool, as_json: bool) -> None:
    """What a command does with the run that it has just queued."""
    if detach:
        if as_json:
            print_json(run)
        else:
            say(run.id)
        return
    if not quiet and not as_json:
        say((f"Run {run.id} of {run.agent}, version {run.agent_version}", "dim"))
    Watcher(ports, run.id, on_approval, quiet, as_json).watch()
