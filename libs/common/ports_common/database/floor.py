"""This code's side of the schema floor, which `routines/05_schema_floor.sql` enforces."""

from importlib import resources

import asyncpg

MIGRATIONS = resources.files("ports_common.database") / "migrations"
# Every session tells Postgres the number of the newest migration that its code has.
LEVEL_SETTING = "ports.schema_level"
LEVEL = max(int(file.name[:4]) for file in MIGRATIONS.iterdir() if file.name.endswith(".sql"))


def is_refusal(error: asyncpg.PostgresError) -> bool:
    return error.as_dict().get("constraint_name") == "schema_floor"
