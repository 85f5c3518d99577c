"""A thread's turns, as a conversation."""

from collections.abc import Sequence

from ports_cli.client.trace import files_piece, show_answer, warnings_about
from ports_cli.client.wait_prompt import wait_detail
from ports_cli.output.safe_text import one_line
from ports_cli.output.terminal import say, say_prose
from ports_client import File, Run, Turn

USER_MARK = "you> "


def show_turn(turn: Turn) -> None:
    show_user_message(turn.input, turn.attachments)
    for message in turn.messages:
        if message.role == "user":
            show_user_message(message.text, message.attachments)
        else:
            say_prose("\n", message.text.strip())
    show_ending(turn)
    if turn.in_progress or turn.waits:
        say((f"Run {turn.id} is {turn.status}.", "yellow"))
    for wait in turn.waits:
        say((f"  {wait.kind}: {one_line(wait.tool_name)} {wait_detail(wait)}", "yellow"))


def show_user_message(text: str, attachments: Sequence[File]) -> None:
    say_prose("\n", (USER_MARK, "bold green"), (text.strip(), "bold"), files_piece(attachments))


def show_ending(turn: Run | Turn) -> None:
    show_answer(turn)
    for line in warnings_about(turn):
        say((line, "yellow"))
