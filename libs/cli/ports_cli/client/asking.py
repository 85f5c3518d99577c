"""Reads what a person types at a prompt."""

import sys
import termios


def ask(question: str) -> str:
    """Raises EOFError at the end of input."""
    if sys.stdin.isatty() and sys.stdout.isatty():
        return input(question).strip()  # a line editor has to know the prompt in order to redraw it
    print(question, end="", file=sys.stderr, flush=True)
    return input().strip()


def discard_typed_ahead() -> None:
    """A "yes" that was typed before a question was shown is no answer to it."""
    if sys.stdin.isatty():
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
