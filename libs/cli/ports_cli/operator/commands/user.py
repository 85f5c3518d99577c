"""`ports user`"""

import re
from typing import Annotated
from uuid import UUID

import typer

from ports_cli.operator.commands.workspace import Which
from ports_cli.operator.operating import resolve_workspace, with_database
from ports_cli.options import AsJson, KeyName, Scopes, new_app
from ports_cli.output.key_listing import show_keys, show_new_key, show_revoked
from ports_cli.output.terminal import print_fields, print_json, print_result
from ports_common.auth.keys import DEFAULT_SCOPES, NewKey
from ports_common.auth.store import users
from ports_common.database.pool import Database

app = new_app("Users, their memberships and their keys. Needs PORTS_DATABASE_URL or a running stack.")


def _address(value: str) -> str:
    if not re.fullmatch(r"[^@\s]{1,64}@[^@\s]{1,255}", value.strip()):
        raise typer.BadParameter("write it as name@example.com")
    return value.strip()


Email = Annotated[str, typer.Argument(callback=_address)]


@app.command()
def create(email: Email, as_json: AsJson = False) -> None:
    """Create a user, unless there is one with this address."""
    user_id = with_database(lambda database: users.ensure_user(database, email))
    if as_json:
        print_json({"id": user_id, "email": email.lower()})
    else:
        print_fields({"Id": user_id, "Email": email.lower()})


@app.command()
def add(email: Email, which: Which, scopes: Scopes = None, as_json: AsJson = False) -> None:
    """Make a user a member of a workspace, or replace a member's scopes."""
    granted = list(dict.fromkeys(scopes or DEFAULT_SCOPES))

    async def work(database: Database) -> UUID:
        user_id, workspace = await users.find_user(database, email), await resolve_workspace(database, which)
        async with database.workspace(workspace.id) as connection:
            await users.put_membership(connection, user_id, granted)
        return workspace.id

    workspace_id = with_database(work)
    member = {"email": email, "workspaceId": workspace_id, "scopes": granted}
    print_result(member, as_json, f"{email} is a member of {which} ({workspace_id}) with {', '.join(granted)}.")


@app.command()
def remove(email: Email, which: Which, as_json: AsJson = False) -> None:
    """End a user's membership of a workspace."""

    async def work(database: Database) -> UUID:
        user_id, workspace = await users.find_user(database, email), await resolve_workspace(database, which)
        async with database.workspace(workspace.id) as connection:
            await users.delete_membership(connection, user_id)
        return workspace.id

    workspace_id = with_database(work)
    removed = {"email": email, "workspaceId": workspace_id, "removed": True}
    print_result(removed, as_json, f"{email} is no longer a member of {which}.")


@app.command()
def create_key(email: Email, name: KeyName = "command line", as_json: AsJson = False) -> None:
    """Make a key that reaches each of the user's workspaces, with the user's scopes there."""

    async def work(database: Database) -> tuple[UUID, NewKey]:
        return await users.create_global_key(database, await users.find_user(database, email), name)

    key_id, key = with_database(work)
    show_new_key(key_id, key.secret, as_json)


@app.command()
def list_keys(as_json: AsJson = False) -> None:
    """List all users' keys."""
    show_keys([key for key in with_database(users.list_global_keys) if key.email], as_json, also="email")


@app.command()
def revoke_key(key_id: UUID, as_json: AsJson = False) -> None:
    """Revoke a user's key."""
    with_database(lambda database: users.revoke_global_key(database, key_id))
    show_revoked(key_id, as_json)
