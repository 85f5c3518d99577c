"""`ports restore`"""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from ports_cli.operator.backup import restoring
from ports_cli.operator.backup.owner import owner_url
from ports_cli.operator.commands.recover import describe
from ports_cli.options import AsJson, new_app
from ports_cli.output.terminal import cell, counted, print_json, say

app = new_app()


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `ports backup` wrote.")], as_json: AsJson = False
) -> None:
    """Load a backup into an empty database, and bring its schema up to date.

    Make the database with `ports db init`, and name it in PORTS_MIGRATION_DATABASE_URL.
    """
    manifest, in_doubt = asyncio.run(restoring.restore(owner_url(), file))
    if as_json:
        return print_json({**manifest.model_dump(mode="json"), "runsInDoubt": in_doubt})
    restored = f"Restored {counted(manifest.rows, 'row')} of {counted(manifest.workspaces, 'workspace')}"
    return say(f"{restored}, as of {cell(manifest.created_at)}. {describe(in_doubt)}")
