"""All that a database holds, as its superuser sees it, for comparing one with another."""

import asyncpg

from ports_common.database import schema

_DEFINITIONS = """
SELECT format('relation %s %s %s %s %s %s', relname, relowner::regrole, relacl, relrowsecurity, relforcerowsecurity,
              reloptions)
FROM pg_class WHERE relnamespace = 'public'::regnamespace
UNION ALL
SELECT format('column %s %s %s', attrelid::regclass, attname, attacl) FROM pg_attribute WHERE attacl IS NOT NULL
   AND attrelid IN (SELECT oid FROM pg_class WHERE relnamespace = 'public'::regnamespace)
UNION ALL
SELECT format('function %s %s %s %s %s', oid::regprocedure, proowner::regrole, proacl, prosecdef, proconfig)
FROM pg_proc WHERE pronamespace = 'public'::regnamespace
UNION ALL
SELECT format('constraint %s %s %s %s', conrelid::regclass, conname, convalidated, pg_get_constraintdef(oid))
FROM pg_constraint WHERE connamespace = 'public'::regnamespace
UNION ALL
SELECT format('policy %s %s %s %s', tablename, policyname, roles, qual) FROM pg_policies
UNION ALL
SELECT format('trigger %s %s', tgname, tgenabled) FROM pg_trigger WHERE NOT tgisinternal
UNION ALL
SELECT format('default %s %s', defaclrole::regrole, defaclacl) FROM pg_default_acl
UNION ALL
SELECT format('sequence %s %s', sequencename, last_value) FROM pg_sequences
"""


async def execute(url, statement):
    session = await schema.connect_to(url)
    try:
        await session.execute(statement)
    finally:
        await session.close()


async def contents(superuser_url):
    """Each table's rows by its name and, under None, the owners, grants, policies, constraints and sequences."""
    session = await asyncpg.connect(superuser_url)
    try:
        found = {None: sorted(row[0] for row in await session.fetch(_DEFINITIONS))}
        for (table,) in await session.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
            row = "name" if table == "schema_migrations" else "whole::text"
            found[table] = sorted(text for (text,) in await session.fetch(f"SELECT {row} FROM {table} whole"))
        return found
    finally:
        await session.close()
