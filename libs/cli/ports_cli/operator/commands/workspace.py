"""`ports workspace`"""

import re
from typing import Annotated
from uuid import UUID

import typer

from ports_cli.operator.operating import resolve_workspace, with_database
from ports_cli.options import AsJson, KeyName, Scopes, new_app
from ports_cli.output.key_listing import show_keys, show_new_key, show_revoked
from ports_cli.output.terminal import dollars, note, print_fields, print_items, print_json
from ports_common.auth.keys import DEFAULT_SCOPES, Scope
from ports_common.auth.store import api_keys, workspaces
from ports_common.auth.store.workspaces import Workspace, WorkspaceChanges
from ports_common.base.errors import Refusal
from ports_common.base.paging import MAX_PAGE_SIZE
from ports_common.database.pool import Database
from ports_common.editing.preconditions import Precondition
from ports_common.editing.store import audit, tags

app = new_app("Workspaces, their caps and their keys. Needs PORTS_DATABASE_URL or a running stack.")

Which = Annotated[str, typer.Argument(metavar="WORKSPACE", help="The name that it was created with, or its id.")]
MaxActiveRuns = Annotated[int | None, typer.Option(help="Runs that may be active at once. 100 in a new workspace.")]
PerSubject = Annotated[str | None, typer.Option(metavar="N|none", help="The same for each subject. At first none.")]
Retention = Annotated[str | None, typer.Option(metavar="N|none", help="Delete runs this long after they end.")]
MonthlySpend = Annotated[
    str | None, typer.Option(metavar="DOLLARS", help="What models may cost in a UTC month. 500 in a new workspace.")
]
SubjectSpend = Annotated[str | None, typer.Option(metavar="DOLLARS|none", help="The same for each subject.")]
MaxStored = Annotated[
    list[str] | None,
    typer.Option(metavar="KIND=N|default", help="A cap on what it stores, such as documents=2000000. Repeat it."),
]


@app.command()
def create(
    name: str,
    max_active_runs: MaxActiveRuns = None,
    max_active_runs_per_subject: PerSubject = None,
    monthly_spend_usd: MonthlySpend = None,
    monthly_spend_usd_per_subject: SubjectSpend = None,
    retention_days: Retention = None,
    max_stored: MaxStored = None,
    as_json: AsJson = False,
) -> None:
    """Create a workspace and print its admin key. NAME also becomes its external id."""
    changes = _changes(
        name,
        max_active_runs,
        max_active_runs_per_subject,
        monthly_spend_usd,
        monthly_spend_usd_per_subject,
        retention_days,
        max_stored,
    )

    async def work(database: Database) -> tuple[Workspace, str]:
        only_new = tags.guard(tags.WORKSPACE, name, Precondition(if_none_match="*"), audit.COMMAND_LINE)
        try:
            workspace = await workspaces.put_workspace(database, name, changes, only_new)
        except Refusal as refusal:
            if refusal.code != "precondition_failed":
                raise
            exists = f"The workspace {name!r} exists. `ports workspace create-key` adds a key."
            raise Refusal("invalid_state", exists) from None
        async with database.workspace(workspace.id) as connection:
            return workspace, (await api_keys.create_key(connection, "admin", [Scope.ADMIN])).key

    workspace, key = with_database(work)
    if as_json:
        return print_json(workspace.model_dump(mode="json") | {"apiKey": key})
    print_fields(_fields(workspace) | {"Admin key": key})
    return note("Keep the key: it is shown only now.")


@app.command("list")
def list_workspaces(as_json: AsJson = False) -> None:
    """List all workspaces."""

    async def work(database: Database) -> list[Workspace]:
        found: list[Workspace] = []
        while page := await workspaces.list_workspaces(database, found[-1].external_id if found else "", MAX_PAGE_SIZE):
            found += page
        return found

    found = with_database(work)
    rows = ((w.id, w.external_id, w.name, w.max_active_runs, dollars(w.monthly_spend_usd)) for w in found)
    columns = ("id", "external id", "name", "max active runs", "monthly spend")
    empty = "There are no workspaces. `ports workspace create NAME` makes one."
    print_items(found, as_json, columns, rows, empty=empty)


@app.command()
def update(
    which: Which,
    name: Annotated[str | None, typer.Option(help="A new name to show. The external id stays.")] = None,
    paused: Annotated[
        bool | None, typer.Option("--pause/--unpause", help="Hold its runs, and refuse new ones.")
    ] = None,
    max_active_runs: MaxActiveRuns = None,
    max_active_runs_per_subject: PerSubject = None,
    monthly_spend_usd: MonthlySpend = None,
    monthly_spend_usd_per_subject: SubjectSpend = None,
    retention_days: Retention = None,
    max_stored: MaxStored = None,
    as_json: AsJson = False,
) -> None:
    """Change a workspace's name or caps, or pause it."""
    changes = _changes(
        name,
        max_active_runs,
        max_active_runs_per_subject,
        monthly_spend_usd,
        monthly_spend_usd_per_subject,
        retention_days,
        max_stored,
    )

    async def work(database: Database) -> Workspace:
        external_id = (await resolve_workspace(database, which)).external_id
        return await workspaces.put_workspace(database, external_id, changes.model_copy(update={"paused": paused}))

    workspace = with_database(work)
    changed = {f"Max {kind}": workspace.max_stored[kind] for kind in changes.max_stored}
    if as_json:
        return print_json(workspace)
    return print_fields(_fields(workspace) | changed)


@app.command()
def create_key(which: Which, name: KeyName = "command line", scopes: Scopes = None, as_json: AsJson = False) -> None:
    """Make a key for a workspace without needing one of its keys, as when the admin key is lost."""

    async def work(database: Database) -> api_keys.CreatedApiKey:
        async with database.workspace((await resolve_workspace(database, which)).id) as connection:
            return await api_keys.create_key(connection, name, scopes or DEFAULT_SCOPES)

    key = with_database(work)
    show_new_key(key.id, key.key, as_json, key.scopes)


@app.command()
def list_keys(which: Which, as_json: AsJson = False) -> None:
    """List a workspace's keys."""

    async def work(database: Database) -> list[api_keys.ApiKey]:
        keys: list[api_keys.ApiKey] = []
        async with database.workspace((await resolve_workspace(database, which)).id, read_only=True) as connection:
            after = None
            while page := await api_keys.list_keys(connection, after, MAX_PAGE_SIZE):
                keys += page
                after = page[-1].created_at, page[-1].id
        return keys

    show_keys(with_database(work), as_json, also="scopes")


@app.command()
def revoke_key(which: Which, key_id: UUID, as_json: AsJson = False) -> None:
    """Revoke one of a workspace's keys."""

    async def work(database: Database) -> None:
        async with database.workspace((await resolve_workspace(database, which)).id) as connection:
            await api_keys.revoke_key(connection, key_id)

    with_database(work)
    show_revoked(key_id, as_json)


def _changes(
    name: str | None,
    runs: int | None,
    per_subject: str | None,
    spend: str | None,
    subject_spend: str | None,
    retention: str | None,
    stored: list[str] | None,
) -> WorkspaceChanges:
    fields: dict[str, object] = {"name": name, "maxActiveRuns": runs, "monthlySpendUsd": spend}
    may_be_none = {
        "maxActiveRunsPerSubject": per_subject,
        "monthlySpendUsdPerSubject": subject_spend,
        "retentionDays": retention,
    }
    for field, value in may_be_none.items():
        if value is not None:
            fields[field] = None if value.lower() == "none" else value
    return WorkspaceChanges.parse(fields | {"maxStored": dict(map(_storage_cap, stored or ()))})


def _storage_cap(option: str) -> tuple[str, int | None]:
    if not (parts := re.fullmatch(r"(\w+)=(?:([0-9]{1,18})|default)", option)):
        raise Refusal("invalid_request", f"--max-stored takes KIND=N or KIND=default, not {option!r}.")
    return parts[1], int(parts[2]) if parts[2] else None


def _fields(workspace: Workspace) -> dict[str, object]:
    return {
        "Id": workspace.id,
        "Name": workspace.name,
        "Max active runs": workspace.max_active_runs,
        "Per subject": workspace.max_active_runs_per_subject,
        "Retention days": workspace.retention_days,
        "Monthly spend": dollars(workspace.monthly_spend_usd),
        "For each subject": None if (cap := workspace.monthly_spend_usd_per_subject) is None else dollars(cap),
        "Paused": "yes" if workspace.paused else None,
    }
