"""A conversation on one thread: reads what the user types, and follows each turn."""

import os
import sys
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from uuid import uuid4

from rich.text import Text

from ports_cli.client.asking import ask
from ports_cli.client.trace import files_piece, preview, status_piece
from ports_cli.client.transcript import USER_MARK, show_ending, show_turn, show_user_message
from ports_cli.client.turn_options import upload
from ports_cli.client.watching import Watcher, cancel_and_wait, exit_code, note_open_waits
from ports_cli.errors import CommandError
from ports_cli.output.safe_text import one_line
from ports_cli.output.terminal import note, styled
from ports_client import File, Frame, MessageFrame, ModelCallFrame, Ports, PortsError, Run, ToolCallFrame
from ports_client.options import NewRunOptions

EARLIER_TURNS_SHOWN = 20
HELP = """\
/attach FILE  sends a file with your next message
/continue     returns to what the run waits for
/quit         leaves, as Ctrl-D does
Ctrl-C cancels the run in hand. To start a message with /, type it twice."""


@dataclass
class Chat:
    ports: Ports
    agent: str
    thread_id: str
    subject: str | None
    options: NewRunOptions
    _on_terminal: bool = field(default_factory=lambda: sys.stdin.isatty())
    _files: list[File] = field(default_factory=list)
    _watcher: Watcher | None = None
    _latest: Run | None = None
    # What the user has just typed, which is on the screen already.
    _sent: str | None = None

    def attach(self, file: Path) -> None:
        self._files.append(upload(self.ports, file, self.subject))
        note((f"{one_line(self._files[-1].name)} goes with your next message.", "dim"))

    def catch_up(self) -> None:
        """Shows the latest turns, and follows the last if it has not ended."""
        newest = self.ports.list_turns(
            self.agent, self.thread_id, subject=self.subject, order="newest", page_size=EARLIER_TURNS_SHOWN + 1
        )
        try:
            turns = list(islice(newest, EARLIER_TURNS_SHOWN + 1))
        except PortsError as error:
            if error.code != "not_found":
                raise
            return
        if len(turns) > EARLIER_TURNS_SHOWN:
            note(("`ports threads show` has the turns before these.", "dim"))
        for turn in reversed(turns[:EARLIER_TURNS_SHOWN]):
            if turn is turns[0] and not turn.finished_at:
                show_user_message(turn.input, turn.attachments)
                self._follow(turn.id)
            else:
                show_turn(turn)

    def converse(self) -> int:
        """Returns the exit code. A script stops at a turn that did not succeed, since its next line assumes it did."""
        while self._on_terminal or not self._latest or self._latest.status == "succeeded":
            try:
                if self._on_terminal:
                    note()
                line = ask(USER_MARK if self._on_terminal else "")
            except EOFError:
                break
            if line in ("/quit", "/exit"):
                break
            try:
                self._obey(line)
            except (CommandError, PortsError) as error:
                if not self._on_terminal:
                    raise
                note((one_line(str(error)), "red"))
        if not self._latest:
            return 0
        note_open_waits(self._latest)
        return 0 if self._on_terminal else exit_code(self._latest)

    def _obey(self, line: str) -> None:
        match line.split(maxsplit=1):
            case []:
                pass
            case ["/help"]:
                note(HELP)
            case ["/attach", name]:
                self.attach(Path(os.path.expanduser(name)))  # noqa: PTH111 (Path's raises for an unknown user)
            case ["/continue"]:
                if not self._watcher or (self._latest and self._latest.finished_at):
                    raise CommandError("no run of this chat is waiting")
                self._watcher.ask_again()
                self._follow(self._watcher.run_id)
            case [word, *_] if word.startswith("/") and not word.startswith("//"):
                raise CommandError(f"{preview(line)} is no command. /help lists them")
            case _:
                self._send(line.removeprefix("/"))

    def _send(self, text: str) -> None:
        # They go whatever happens, or one that is refused would hold up every later message.
        files, self._files = self._files, []
        options: NewRunOptions = {
            **self.options,
            "thread_id": self.thread_id,
            "subject": self.subject,
            "attachments": [file.id for file in files],
            # A turn that was left waiting reads the message, and so gives up what it waited for.
            "on_busy": "steer",
            "deltas": sys.stdout.isatty(),
        }
        key, self._sent = str(uuid4()), text
        try:
            run = self.ports.create_run(self.agent, text, idempotency_key=key, **options)
        except KeyboardInterrupt:
            # The request may have arrived. Making it again is how to learn which run to cancel.
            self._cancel(self.ports.create_run(self.agent, text, idempotency_key=key, **options).id)
            return
        except PortsError:
            if files:
                note("The files were not kept. Attach them again.")
            raise
        self._follow(run.id)

    def _follow(self, first_run_id: str) -> None:
        run_id: str | None = first_run_id
        while run_id:
            if not self._watcher or self._watcher.run_id != run_id:
                self._watcher = Watcher(self.ports, run_id, "ask", line_for=self._line_for, in_chat=True)
            self._latest = None
            try:
                self._latest = self._watcher.until_settled()
            except KeyboardInterrupt:
                self._cancel(run_id)
                return
            show_ending(self._latest)
            if self._latest.waits and self._on_terminal:
                note(("It still waits. Type /continue to return to that, or go on with a message.", "dim"))
            run_id = self._latest.continued_in

    def _cancel(self, run_id: str) -> None:
        note()
        self._latest = cancel_and_wait(self.ports, run_id)
        show_ending(self._latest)
        if self._latest.in_progress:
            note("The run will end as soon as its present step allows.")
        if not self._on_terminal:
            raise KeyboardInterrupt

    def _line_for(self, frame: Frame) -> Text | None:
        match frame:
            case ModelCallFrame(tool_calls=[_, *_]) if frame.text.strip():  # without calls it is the answer
                return styled("\n", frame.text.strip())
            case ToolCallFrame():
                shown = "" if frame.input is None else f" {preview(frame.input, 60)}"
                return styled((f"  {one_line(frame.name)}{shown}  ", "dim"), status_piece(one_line(frame.status)))
            case MessageFrame() if frame.text != self._sent:
                return styled("\n", (USER_MARK, "bold green"), (frame.text, "bold"), files_piece(frame.attachments))
        return None
