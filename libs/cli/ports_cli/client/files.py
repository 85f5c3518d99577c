"""Reads a file that a person has named, however large it is, and names it when the server refuses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ports_cli.errors import CommandError
from ports_client import PortsError


class FileTooLarge(CommandError):
    def __init__(self, file: Path, max_bytes: int) -> None:
        self.limit = f"A file may be at most {max_bytes / 2**20:g} MiB."
        super().__init__(f"{file}: {self.limit}")


def read_at_most(file: Path, max_bytes: int) -> bytes:
    with file.open("rb") as opened:
        content = opened.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise FileTooLarge(file, max_bytes)
    return content


@contextmanager
def naming_if_invalid(file: Path) -> Iterator[None]:
    try:
        yield
    except PortsError as error:
        if error.code != "invalid_request":
            raise
        raise CommandError(f"{file}: {error.detail}") from None
