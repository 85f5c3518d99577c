"""The source of the SQL routines is what a migrated database runs."""

import asyncpg
import pytest

from ports_common.database import schema
from tests.contract.routines import changes, read_source


@pytest.fixture
async def owner(servers):
    owner = await schema.connect_to((await servers.new_database()).owner)
    yield owner
    await owner.close()


async def test_the_migrations_give_exactly_the_routines_of_the_source(owner):
    assert await changes(owner, read_source()) == [], "Run `make migration`."


@pytest.mark.parametrize(
    ("name", "old", "new", "dropped"),
    [
        ("current_workspace", "'ports.workspace_id'", "'ports.other'", False),
        ("find_user", "lower(address)", "upper(address)", False),
        ("find_user", "RETURNS uuid", "RETURNS SETOF uuid", True),
        ("workspace_usage", "GRANT SELECT", "GRANT SELECT, INSERT", True),
        ("run_summaries", "SELECT r.*,", "SELECT r.epoch AS fence, r.*,", True),
    ],
)
async def test_a_changed_body_signature_grant_or_view_makes_a_migration_that_applies(owner, name, old, new, dropped):
    source = read_source()
    source[name] = source[name].replace(old, new)

    statements = await changes(owner, source)

    assert any(new in statement for statement in statements)
    assert any(statement.startswith("DROP") for statement in statements) == dropped
    await schema.apply_migration(owner, "9999_trial", "\n".join(statements))
    assert await changes(owner, source) == []


async def test_no_migration_is_written_that_would_take_the_policies_with_it(owner):
    source = read_source()
    source["current_workspace"] = source["current_workspace"].replace("()", "(unused integer DEFAULT 0)", 1)
    with pytest.raises(asyncpg.DependentObjectsStillExistError):
        await changes(owner, source)
