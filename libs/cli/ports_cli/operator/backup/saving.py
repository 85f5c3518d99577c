"""Writes a backup from one snapshot, while Ports keeps running."""

from datetime import UTC, datetime
from importlib.metadata import version
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

from ports_cli.errors import CommandError
from ports_cli.operator.backup.archive import MANIFEST, Manifest, SavedTable, member_of
from ports_cli.operator.backup.owner import owner_session
from ports_cli.operator.store import tables

# The snapshot holds back vacuuming for as long as it lasts, so speed matters more than size.
COMPRESSION_LEVEL = 1


async def save(url: str, output: IO[bytes]) -> Manifest:
    async with owner_session(url) as session, tables.snapshot(session):
        created_at = datetime.now(UTC)
        if not (migrations := await tables.applied_migrations(session)):
            raise CommandError("this database has no schema of Ports, so there is nothing to back up")
        found = await tables.list_tables(session)
        if hidden := [table.name for table in found if table.unreadable]:
            raise CommandError(f"the table {hidden[0]} has policies that are not those of Ports, which could hide rows")
        workspaces = await tables.list_workspaces(session)

        with ZipFile(output, "w", ZIP_DEFLATED, compresslevel=COMPRESSION_LEVEL) as archive:
            saved = {}
            for table in found:
                with archive.open(member_of(table.name), "w", force_zip64=True) as member:

                    async def write(data: bytes, member: IO[bytes] = member) -> None:
                        member.write(data)

                    rows = await tables.copy_out(session, table, workspaces, write)
                saved[table.name] = SavedTable(columns=table.columns, rows=rows)
            manifest = Manifest(
                format=1,
                ports_version=version("ports"),
                created_at=created_at,
                migrations=migrations,
                workspaces=len(workspaces),
                tables=saved,
                sequences=await tables.read_sequences(session),
            )
            # Last, so that a backup that was cut short has none.
            archive.writestr(MANIFEST, manifest.model_dump_json(by_alias=True, indent=2))
    return manifest
