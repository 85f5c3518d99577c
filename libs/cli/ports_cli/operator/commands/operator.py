"""`ports operator`"""

from uuid import UUID

from ports_cli.operator.operating import with_database
from ports_cli.options import AsJson, KeyName, new_app
from ports_cli.output.key_listing import show_keys, show_new_key, show_revoked
from ports_common.auth.store import users

app = new_app("Keys that manage workspaces over REST and read no content. Needs PORTS_DATABASE_URL or a running stack.")


@app.command()
def create_key(name: KeyName = "command line", as_json: AsJson = False) -> None:
    """Make an operator key."""
    key_id, key = with_database(lambda database: users.create_global_key(database, None, name))
    show_new_key(key_id, key.secret, as_json)


@app.command()
def list_keys(as_json: AsJson = False) -> None:
    """List the operator keys."""
    show_keys([key for key in with_database(users.list_global_keys) if not key.email], as_json)


@app.command()
def revoke_key(key_id: UUID, as_json: AsJson = False) -> None:
    """Revoke an operator key."""
    with_database(lambda database: users.revoke_global_key(database, key_id))
    show_revoked(key_id, as_json)
