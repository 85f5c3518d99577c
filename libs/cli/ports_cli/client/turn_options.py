"""The options that `ports run` and `ports chat` share, and the files that they name."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ports_cli.client.files import read_at_most
from ports_cli.client.json_arguments import parse_json, parse_object
from ports_cli.errors import CommandError
from ports_client import File, Ports, PortsError

MAX_ATTACHMENT_BYTES = 20 * 1024 * 1024
MAX_LIST_BYTES = 3 * 1024 * 1024

Subject = Annotated[str | None, typer.Option(help="Your own id for the end user.")]
Version = Annotated[int | None, typer.Option(help="Another version than the current one.")]
Context = Annotated[str | None, typer.Option(metavar="JSON", help="An object that the model is shown as data.")]
Attach = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A file for the model. Repeat for several.")]


def parse_context(text: str | None) -> dict[str, Any] | None:
    return None if text is None else parse_object(text, "--context")


def read_list(file: Path | None) -> list[Any] | None:
    if file is None:
        return None
    if not isinstance(items := parse_json(read_at_most(file, MAX_LIST_BYTES), str(file)), list):
        raise CommandError(f"{file} must hold a JSON list")
    return items


def upload(ports: Ports, file: Path, subject: str | None) -> File:
    try:
        return ports.upload_file(file.name, read_at_most(file, MAX_ATTACHMENT_BYTES), subject=subject)
    except PortsError as error:
        raise CommandError(f"{file}: {error}") from None
    except OSError as error:
        raise CommandError(f"{file}: {error.strerror}") from None
