"""Makes text from models, documents and servers safe to print: it can show, but never steer the terminal."""

import io
import re
import sys

# C0 and C1 controls but tab and newline, the marks that reorder text, and what cannot be encoded.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unencodable_output() -> None:
    """A character that the terminal's encoding lacks would otherwise end the command."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, max_characters: int | None = None) -> str:
    line = printable(" ".join(text.split()))
    return line if max_characters is None or len(line) <= max_characters else line[: max_characters - 1] + "…"
