"""`ports backup`"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from ports_cli.errors import CommandError
from ports_cli.operator.backup.archive import Manifest
from ports_cli.operator.backup.owner import owner_url
from ports_cli.operator.backup.saving import save
from ports_cli.options import AsJson, new_app
from ports_cli.output.terminal import counted, note, print_json

app = new_app()


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A file that does not exist yet, or - for standard output.")],
    as_json: AsJson = False,
) -> None:
    """Save every workspace, as of one instant, while Ports keeps running.

    It connects with PORTS_MIGRATION_DATABASE_URL, or else to the running stack, and needs no superuser.
    """
    if str(file) != "-":
        manifest = _save_to_file(owner_url(), file)
    elif as_json or sys.stdout.isatty():
        raise typer.BadParameter("- needs standard output to itself, redirected and without --json", param_hint="FILE")
    else:
        manifest = asyncio.run(save(owner_url(), sys.stdout.buffer))
    if as_json:
        return print_json(manifest)
    saved = f"Saved {counted(manifest.rows, 'row')} of {counted(manifest.workspaces, 'workspace')}."
    return note(f"{saved} A restore also needs PORTS_SECRET_KEY, which is not in the backup.")


def _save_to_file(url: str, file: Path) -> Manifest:
    """The file appears only once it is whole, and only its owner can read it."""
    if file.exists():
        raise CommandError(f"{file} exists, and a backup replaces nothing; choose another name")
    if not file.parent.is_dir():
        raise CommandError(f"there is no folder {file.parent}")
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".ports-backup-") as folder:
        draft = Path(folder, file.name)
        draft.touch(mode=0o600)
        with draft.open("wb") as output:
            manifest = asyncio.run(save(url, output))
            output.flush()
            os.fsync(output.fileno())
        draft.rename(file)
    return manifest
