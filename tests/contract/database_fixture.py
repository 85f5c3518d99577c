"""Dumps a database's rows as plain SQL, and loads such a dump as if it had been taken a moment ago."""

import asyncio
import re
import subprocess

from ports_cli.operator.backup.owner import owner_session
from ports_cli.operator.store import tables
from ports_cli.stack import binaries
from ports_common.database import schema

# A hold lasts only as long as one model call, and a change as long as its transaction.
MAY_BE_EMPTY = {"spend_holds", "stored_changes"}


def stand_ins(shop, receiver, embedder):
    """What a fixture has in place of the address of each of a test's own servers."""
    return [
        ("http://shop.invalid/mcp", shop.url),
        ("http://receiver.invalid/hook", receiver.url),
        ("http://embedder.invalid/v1", embedder.url),
    ]


async def dump(admin_url):
    """Rows only: the release's migrations, which never change, give the schema."""
    options = ["--data-only", "--column-inserts", "--rows-per-insert=1000", "--exclude-table=schema_migrations"]
    command = [await binaries.postgres_programs() / "pg_dump", *options, admin_url]
    output = (await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True, text=True)).stdout
    listed, filled = (set(re.findall(pattern, output)) for pattern in (r"Data for Name: (\w+)", r"INTO public\.(\w+)"))
    assert not (empty := listed - filled - MAY_BE_EMPTY), f"tests/contract/sample.py stores nothing in {sorted(empty)}"
    # What comes before the first row is settings, some of which an older Postgres lacks.
    rows = re.sub(r"^(--|\\).*\n", "", output[output.index("INSERT INTO") :], flags=re.MULTILINE)
    return re.sub(r"\n{3,}(?=INSERT|SELECT|$)", "\n\n", rows).rstrip() + "\n"


async def load(owner_url, migrations, sql, age):
    """Moves every time forward by `age`, so that no gate, token or delivery has expired since the release."""
    async with owner_session(owner_url) as owner:
        for name in migrations:
            await schema.apply_migration(owner, name, schema.migrations()[name])
        async with tables.opened_for_loading(owner):
            await owner.execute(sql)
            moves = await owner.fetch(
                """
                SELECT format('UPDATE %I SET %s', table_name, string_agg(format('%1$I = %1$I + $1', column_name), ', '))
                FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
                WHERE table_schema = 'public' AND table_type = 'BASE TABLE' AND udt_name = 'timestamptz'
                GROUP BY table_name
                """
            )
            await owner.execute("SET LOCAL TimeZone = 'UTC'")  # where every day has 24 hours
            for [move] in moves:
                await owner.execute(move, age)
            await owner.execute("UPDATE spend SET month = spend_month()")
            if await owner.fetchval("SELECT to_regclass('ledger')"):
                await owner.execute(
                    "UPDATE ledger SET day = CASE grain WHEN 'subject' THEN spend_month() ELSE spend_day() END"
                )
