"""Compares the source of the SQL routines with a migrated database. `make migration` runs this module.

A routine is a function, procedure, view, type or trigger. Its name is its own, and it comes after all that it uses.
The comparison is of Postgres's catalog, so owners and grants count, and comments between routines do not.
"""

import asyncio
import re
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from ports_common.database import schema
from tests.support.servers import Servers

SOURCE = Path(schema.__file__).with_name("routines")
MIGRATIONS = SOURCE.with_name("migrations")
HEADING = "-- Written by `make migration` from ports_common/database/routines, where these can be read and changed."

_START = re.compile(r"\n\n(?:--.*\n)*(?=CREATE (?:CONSTRAINT )?[A-Z]+ (\w+))")
_CATALOG = """
    SELECT proname AS name, 'ROUTINE ' || oid::regprocedure AS object,
           concat(prokind, pg_get_function_arguments(oid), pg_get_function_result(oid)) AS signature,
           concat(pg_get_functiondef(oid), proowner::regrole, proacl) AS definition
    FROM pg_proc WHERE pronamespace = 'public'::regnamespace
    UNION ALL
    SELECT relname, CASE relkind WHEN 'v' THEN 'VIEW ' ELSE 'TYPE ' END || relname, NULL,
           concat(pg_get_viewdef(oid), relowner::regrole, relacl, reloptions, ARRAY(
               SELECT (attname, format_type(atttypid, atttypmod)) FROM pg_attribute
               WHERE attrelid = pg_class.oid AND attnum > 0 ORDER BY attnum))
    FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('v', 'c')
    UNION ALL
    SELECT tgname, format('TRIGGER %s ON %s', tgname, tgrelid::regclass), NULL, pg_get_triggerdef(oid)
    FROM pg_trigger WHERE NOT tgisinternal
"""


@dataclass(frozen=True)
class Routine:
    # As DROP names it.
    object: str
    # Of a function, which can be replaced in place while this stays the same.
    signature: str | None
    definition: str


def read_source(folder=SOURCE):
    """The statements that make each routine, by its name."""
    source = {}
    for file in sorted(folder.glob("*.sql")):
        _, *parts = _START.split(file.read_text("utf-8"))
        for name, sql in zip(parts[::2], parts[1::2], strict=True):
            if source.setdefault(name, sql.strip()) != sql.strip():
                raise ValueError(f"{file.name}: there is another routine named {name}")
    return source


async def changes(owner, source):
    """The statements that bring the database's routines to `source`. The database is left as it was."""
    present = await _catalog(owner)
    async with _trial(owner):
        await _drop_with_dependants(owner, present)
        await owner.execute("\n".join(map(_as_its_owner, source.values())))
        wanted = await _catalog(owner)
    stale = {name: routine for name, routine in present.items() if routine != wanted.get(name)}
    replaced = {name for name in stale if name in wanted and stale[name].signature == (wanted[name].signature or "")}
    async with _trial(owner):
        await _drop_with_dependants(owner, {name: stale[name] for name in stale.keys() - replaced})
        kept = await _catalog(owner)
    # What the source has lost goes first, and then the rest, each before what it uses.
    order = [*sorted(present.keys() - source.keys()), *reversed(source)]
    statements = [f"DROP {present[name].object};" for name in order if name in present and name not in kept]
    for name, sql in source.items():
        if name not in kept:
            statements.append(_as_its_owner(sql))
        elif name in replaced:
            statements.append(_as_its_owner(sql.replace("CREATE ", "CREATE OR REPLACE ", 1)))
    async with _trial(owner):
        for statement in statements:  # without CASCADE, so that no policy, default or index can go unnoticed
            await owner.execute(statement)
        if (reached := await _catalog(owner)) != wanted:
            unreached = sorted(name for name in reached | wanted if reached.get(name) != wanted.get(name))
            raise ValueError(f"drop {', '.join(unreached)} in a migration of your own first")
    return statements


async def _catalog(owner):
    return {name: Routine(*rest) for name, *rest in await owner.fetch(_CATALOG)}


async def _drop_with_dependants(owner, routines):
    for routine in routines.values():
        kind, _, name = routine.object.partition(" ")
        # One at a time, since a signature cannot be parsed once a type in it has gone.
        if kind != "ROUTINE" or await owner.fetchval("SELECT true FROM pg_proc WHERE proname = $1", name.split("(")[0]):
            await owner.execute(f"DROP {kind} IF EXISTS {name} CASCADE")


def _as_its_owner(sql):
    return f"SET LOCAL ROLE {schema.SYSTEM_ROLE};\n{sql}\nRESET ROLE;" if "SECURITY DEFINER" in sql else sql


@asynccontextmanager
async def _trial(owner):
    await owner.execute("BEGIN")
    try:
        yield
    finally:
        await owner.execute("ROLLBACK")


async def write_migration(name):
    async with Servers() as servers:
        owner = await schema.connect_to((await servers.new_database()).owner)
        try:
            statements = await changes(owner, read_source())
        finally:
            await owner.close()
    if not statements:
        return "The migrations already give these routines."
    file = MIGRATIONS / f"{int(max(schema.migrations())[:4]) + 1:04}_{name}.sql"
    file.write_text("\n\n".join([HEADING, *statements]) + "\n", "utf-8")
    return f"Wrote {file.name}"


if __name__ == "__main__":
    print(asyncio.run(write_migration(*sys.argv[1:] or ["routines"])))
