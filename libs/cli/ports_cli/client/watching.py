"""Follows a run to its end, through all that it waits for, and turns that end into an exit code."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Literal, NoReturn

import typer
from rich.text import Text

from ports_cli.client.approval_prompt import ask_for_decision, show_approval
from ports_cli.client.asking import discard_typed_ahead
from ports_cli.client.outages import noting_outages
from ports_cli.client.trace import answer_text, show_outcome, show_trace, warnings_about
from ports_cli.client.tree import show_tree, tree_line
from ports_cli.client.wait_prompt import ask_for_answer, how_to_close, is_for_the_user, needs_somebody, show_wait
from ports_cli.output.safe_text import printable
from ports_cli.output.terminal import note, print_json, print_result, say
from ports_client import Approval, Frame, Ports, Run, StepFrame, SuspendedFrame, Wait, WaitingFrame

# 1 is a refused command and 2 a mistyped one.
EXIT_CODES = {"succeeded": 0, "failed": 3, "budget_exceeded": 4, "cancelled": 5, "interrupted": 6, "suspended": 7}
EXIT_UNKNOWN_STATUS = 1
CANCEL_WAIT_SECONDS = 10

OnApproval = Annotated[
    Literal["ask", "wait", "exit"] | None,
    typer.Option(
        "--on-approval",
        help="At an approval, a question or an event: ask here, wait for someone else, or exit with code 7."
        " On a terminal, ask; else exit.",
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
    line_for: Callable[[Frame], Text | None] | None = None
    # There the input holds messages too, and one of those must not be taken for a decision.
    in_chat: bool = False
    _after: int | None = None
    # The waits to watch past, and those at which to stop without asking again.
    _passed: set[str] = field(default_factory=set)
    _left: set[str] = field(default_factory=set)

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
            for line in warnings_about(run):
                note(line)
        else:
            show_outcome(run)
            show_tree(self.ports, run)
        note_open_waits(run)
        raise typer.Exit(exit_code(run))

    def until_settled(self) -> Run:
        """Returns the run once it has ended, or waits for something that will not be given here."""
        while True:
            announced = _awaited_in(self._show(self._frames()))
            run = self.ports.get_run(self.run_id, steps=self.as_json)
            self._passed |= announced - {wait.id for wait in run.waits}
            if announced:
                if self._attend(run):
                    continue
                run = self.ports.get_run(self.run_id, steps=self.as_json)
            # It may have been answered or resumed this very moment.
            if run.finished_at or (not run.in_progress and any(wait.id in self._left for wait in run.waits)):
                return run

    def ask_again(self) -> None:
        self._left.clear()

    def _attend(self, run: Run) -> bool:
        """Puts each new wait to the person, in call order. False if any is left open."""
        approvals = {}
        if any(wait.kind == "approval" for wait in run.waits):  # a wait does not say that its call is a repeat
            approvals = {approval.id: approval for approval in self.ports.list_approvals(run_id=run.id)}
        for wait in run.waits:
            if wait.id not in self._passed | self._left:
                (self._passed if self._put(wait, approvals.get(wait.id)) else self._left).add(wait.id)
        return not any(wait.id in self._left for wait in run.waits)

    def _put(self, wait: Wait, approval: Approval | None) -> bool:
        """Whether it has been closed, or is somebody else's to close while we watch."""
        if not needs_somebody(wait) or (wait.kind == "approval" and not approval):
            return True
        if self.in_chat:
            discard_typed_ahead()
        if approval:
            show_approval(approval)
        else:
            show_wait(wait)
        mode = self.on_approval or ("ask" if sys.stdin.isatty() and not self.as_json else "exit")
        if mode == "exit":
            return False
        if mode == "ask" and approval and approval.can_decide:
            return ask_for_decision(self.ports, approval, insist=not self.in_chat or sys.stdin.isatty())
        if mode == "ask" and is_for_the_user(wait) and wait.can_answer:
            return ask_for_answer(self.ports, wait)
        note("Waiting for someone to decide it." if approval else f"Waiting. {how_to_close(wait)}")
        return True

    def _frames(self) -> Iterable[Frame]:
        """Up to the run's end, or a wait that has not been passed."""
        for frame in self.ports.stream_run(self.run_id, after=self._after, follow=True):
            if isinstance(frame, StepFrame):
                self._after = frame.index
            yield frame
            if _awaited_in(frame) - self._passed:
                return

    def _show(self, frames: Iterable[Frame]) -> Frame | None:
        if not self.quiet and not self.as_json:
            with noting_outages(self.ports, self.run_id):
                return show_trace(frames, self.line_for or partial(tree_line, self.ports))
        *_, last = frames
        return last


def _awaited_in(frame: Frame | None) -> set[str]:
    if isinstance(frame, SuspendedFrame):
        return {frame.approval_id}
    return {wait.id for wait in frame.waits} if isinstance(frame, WaitingFrame) else set()


def exit_code(run: Run) -> int:
    return EXIT_CODES.get(run.status, EXIT_UNKNOWN_STATUS)


def note_open_waits(run: Run) -> None:
    for wait in filter(needs_somebody, run.waits):
        note(how_to_close(wait))


def cancel_and_wait(ports: Ports, run_id: str) -> Run:
    """The run is still in progress if its present step outlasts the wait."""
    run = ports.cancel_run(run_id)
    return ports.get_run(run_id, steps=False, wait=CANCEL_WAIT_SECONDS) if run.in_progress else run


def follow(ports: Ports, run: Run, *, detach: bool, on_approval: str | None, quiet: bool, as_json: bool) -> None:
    """What a command does with the run that it has just queued."""
    if detach:
        print_result(run, as_json, run.id)
        return
    if not quiet and not as_json:
        say((f"Run {run.id} of {run.agent}, version {run.agent_version}", "dim"))
    Watcher(ports, run.id, on_approval, quiet, as_json).watch()
