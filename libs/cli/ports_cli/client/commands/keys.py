"""`ports keys`"""

from uuid import UUID

from ports_cli.client.connection import connect
from ports_cli.options import AsJson, Scopes, new_app
from ports_cli.output.key_listing import show_keys, show_new_key, show_revoked

app = new_app("Create, list and revoke the workspace's keys. Needs an admin key.")


@app.command()
def create(name: str, scopes: Scopes = None, as_json: AsJson = False) -> None:
    """Make a key. NAME says what it is for."""
    with connect() as ports:
        key = ports.create_key(name, scopes=scopes or None)
    show_new_key(key.id, key.key, as_json, key.scopes)


@app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys that have not been revoked."""
    with connect() as ports:
        show_keys(list(ports.list_keys()), as_json, also="scopes")


@app.command()
def revoke(key_id: UUID, as_json: AsJson = False) -> None:
    """Revoke a key, and the end-user tokens that it minted."""
    with connect() as ports:
        ports.revoke_key(key_id)
    show_revoked(key_id, as_json)
