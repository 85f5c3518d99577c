"""`ports secrets`"""

import os

import typer
from pydantic import SecretStr

from ports_cli.data_folder import DataFolder
from ports_cli.operator import key_rotation
from ports_cli.operator.operating import running_stack, with_database
from ports_cli.operator.store.secrets import StoredSecret
from ports_cli.options import AsJson, new_app
from ports_cli.output.safe_text import one_line
from ports_cli.output.terminal import counted, note, print_json, say
from ports_common.base.errors import StartupError
from ports_common.base.secret_box import SecretBox
from ports_common.base.settings import OutboundSettings

app = new_app()


@app.callback()
def secrets() -> None:
    """The secrets that tenants have stored: servers' headers, connectors' passwords and webhooks' secrets."""


@app.command()
def rotate(as_json: AsJson = False) -> None:
    """Encrypt every stored secret, in every workspace, with PORTS_SECRET_KEY.

    Run it once every service has the new key there and the old one in PORTS_PREVIOUS_SECRET_KEYS, and give it the
    same two variables. The services can keep running, and it can be run again. The exit code is 1 if a secret is left
    under another key.
    """
    box = SecretBox(_keys())
    moved, found = with_database(lambda database: key_rotation.rotate(database, box))
    if as_json:
        left = {"underPreviousKey": found.previous, "unreadable": found.unreadable}
        print_json({"stored": found.stored, "rotated": moved} | {why: _as_json(some) for why, some in left.items()})
    else:
        _describe(moved, found)
    raise typer.Exit(0 if found.current == found.stored else 1)


def _keys() -> OutboundSettings:
    settings = OutboundSettings.load()
    if settings.secret_key:
        return settings
    if os.environ.get("PORTS_DATABASE_URL"):
        raise StartupError("set PORTS_SECRET_KEY to the key that the services have")
    running_stack()
    return OutboundSettings(secret_key=SecretStr(DataFolder.find().kept().secret_key))


def _as_json(some: list[StoredSecret]) -> list[dict[str, str]]:
    return [{"workspace": secret.workspace.external_id, "kind": secret.kind, "name": secret.name} for secret in some]


def _describe(moved: int, found: key_rotation.Survey) -> None:
    say(f"Encrypted {counted(moved, 'secret')} anew. Under the current key: {found.current:,} of {found.stored:,}.")
    for secret in found.unreadable:
        say(one_line(f"No key decrypts {secret}."))
    for secret in found.previous:
        say(one_line(f"A gateway keeps saving {secret} with a previous key."))
    if found.unreadable:
        note("Add the key that those were saved with to PORTS_PREVIOUS_SECRET_KEYS, or have their values saved again.")
    if found.previous:
        note("Give every gateway the new PORTS_SECRET_KEY, and run this again.")
    if found.current == found.stored:
        note("No stored secret needs a previous key. Backups made before now still do.")
