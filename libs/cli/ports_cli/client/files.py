"""Reads a file that a person has named, however large it is."""

from pathlib import Path

from ports_cli.errors import CommandError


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
