"""A run's steps and its outcome, as people read them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.live import Live
from rich.text import Text

from ports_cli.output.safe_text import one_line, printable
from ports_cli.output.terminal import Piece, console, counted, dollars, indented, say, say_prose, styled
from ports_client import (
    Citation,
    File,
    Frame,
    LiveText,
    MessageFrame,
    ModelCallFrame,
    Run,
    SearchResult,
    ToolCallFrame,
    Turn,
)

MAX_PREVIEW_CHARACTERS = 100
# Enough to fill a screen. Laying out all of a long answer for every token would be quadratic.
MAX_DRAFT_CHARACTERS = 8000
OPENING_HEADINGS = re.compile(r"\A(?:#+ .*\n+)+")
STATUS_STYLES = {"succeeded": "green", "ok": "green", "failed": "red", "error": "red", "interrupted": "red"}


def status_piece(status: str) -> Piece:
    return status, STATUS_STYLES.get(status, "yellow")


def preview(value: object, max_characters: int = MAX_PREVIEW_CHARACTERS) -> str:
    return one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), max_characters)


def files_piece(files: Sequence[File]) -> Piece:
    return "".join(f"  [{one_line(file.name)}]" for file in files), "dim"


class _Draft(LiveText):
    """The last screenful of what the model is saying."""

    def add(self, frame: Frame) -> str:
        super().add(frame)
        if isinstance(frame, ModelCallFrame) and frame.tool_calls:  # its step has been printed, and the calls come next
            self.text = ", ".join(call.name for call in frame.tool_calls) + " …"
        return self.text

    def __rich__(self) -> Text:
        screen = console()
        lines = Text(printable(self.text[-MAX_DRAFT_CHARACTERS:]) or "…", "dim").wrap(screen, screen.width)
        return Text("\n").join(lines[-max(screen.height - 2, 1) :])


def show_trace(frames: Iterable[Frame], line_for: Callable[[Frame], Text | None]) -> Frame | None:
    """Print each step as it arrives, with live tokens below them on a terminal. Returns the last frame."""
    draft, frame = _Draft(), None
    with _live(draft) as live:
        for frame in frames:
            draft.add(frame)
            if line := line_for(frame):
                live.console.print(line, soft_wrap=True)
    return frame


@contextmanager
def _live(draft: _Draft) -> Iterator[Live]:
    live = Live(draft, console=console(), transient=True, refresh_per_second=15)
    if live.console.is_interactive:
        with live:
            yield live
    else:
        yield live


def step_line(frame: Frame) -> Text | None:
    if isinstance(frame, ModelCallFrame):
        cost = f"  {frame.tokens_in:,} in, {frame.tokens_out:,} out, {dollars(frame.cost_usd)}"
        pieces: list[Piece] = [("model ", "magenta"), one_line(frame.name), (cost, "dim")]
        if frame.purpose != "turn":
            pieces.append((f"  {one_line(frame.purpose)}", "dim"))
        if frame.status != "ok":
            pieces += ["  ", status_piece(one_line(frame.status))]
        if frame.text and frame.tool_calls:  # without calls it is the answer, which follows in full
            pieces.append(f"\n           {preview(frame.text)}")
    elif isinstance(frame, ToolCallFrame):
        pieces = [("tool  ", "cyan"), one_line(frame.name), "" if frame.input is None else f" {preview(frame.input)}"]
        pieces += ["  ", status_piece(one_line(frame.status)), (f"  {_summary(frame.output)}", "dim")]
        if frame.truncated:
            pieces.append(("  cut short for the model", "yellow"))
    elif isinstance(frame, MessageFrame):
        pieces = [("user  ", "green"), preview(frame.text), files_piece(frame.attachments)]
    else:
        return None
    return styled((f"{frame.index:>3}  ", "dim"), *pieces)


def _summary(output: object) -> str:
    match output:
        case None:
            return ""
        case {"results": list(results)}:
            return counted(len(results), "result")
        case {"runId": _, "effects": _, "answer": said} | {"runId": _, "effects": _, "output": said}:
            return preview(said)
    return preview(output)


def answer_text(run: Run | Turn) -> str:
    if run.output is not None:
        return indented(run.output)
    return run.answer or ""


def origin_of(passage: Citation | SearchResult) -> str:
    """As plain text, since a source is whatever its uploader wrote."""
    page = f"page {passage.page}" if passage.page else None
    return one_line(", ".join(filter(None, (passage.path, page, passage.source))))


def show_answer(run: Run | Turn) -> None:
    if answer := answer_text(run):
        say_prose("\n", answer.strip())
    if run.citations:
        say()
    for citation in run.citations:
        quote = preview(OPENING_HEADINGS.sub("", citation.quote))
        say_prose((f"[{citation.ref}] ", "cyan"), (one_line(citation.title), "bold"), (f"  {quote}", "dim"))
        if origin := origin_of(citation):
            say((f"    {origin}", "dim"))


def show_outcome(run: Run) -> None:
    show_answer(run)
    say("\n", status_piece(run.status), (f"  {totals(run)}", "dim"))
    for line in warnings_about(run):
        say(line)
    if run.continued_in:
        say(f"Its unread messages went to run {run.continued_in}.")


def warnings_about(run: Run | Turn) -> list[str]:
    return list(filter(None, (ending(run), unknown_effects(run))))


def unknown_effects(run: Run | Turn) -> str | None:
    calls = ", ".join(
        f"{one_line(e.tool_name)} (call {e.call_id}{f' of run {e.run_id}' if e.run_id else ''})"
        for e in run.effects
        if e.status == "unknown"
    )
    return f"Nobody knows whether this took effect: {calls}." if calls else None


def totals(run: Run) -> str:
    cost = f"{'at most ' if run.cost_estimated else ''}{dollars(run.cost_usd)}"
    if run.total_cost_usd != run.cost_usd:
        cost += f" ({dollars(run.total_cost_usd)} with its sub-agents)"
    took = f", {(run.finished_at - run.created_at).total_seconds():.1f} s" if run.finished_at else ""
    return f"{run.tokens_in + run.tokens_out:,} tokens, {cost}{took}"


def ending(run: Run | Turn) -> str | None:
    """Why a run that has ended did not succeed."""
    if run.budget_exceeded:
        return f"It reached its budget {run.budget_exceeded}."
    if run.error:
        resume = f"\n`ports runs resume {run.id}` tries again." if run.status in ("failed", "interrupted") else ""
        return f"{one_line(run.error.message)} ({run.error.code}){resume}"
    return None
