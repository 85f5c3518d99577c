import subprocess
import sys
from urllib.parse import urlsplit
from uuid import UUID, uuid4

import pytest

from ports_cli.loopback import Reservations
from ports_cli.main import NAMES
from ports_common.auth.callers import Authenticator
from ports_common.base.errors import Refusal
from ports_common.database import schema


@pytest.fixture
def operate(command, monkeypatch, database_urls):
    monkeypatch.setenv("PORTS_DATABASE_URL", database_urls.service)
    return command


async def caller(database, key):
    return await Authenticator(database).caller(f"Bearer {key}")


async def test_a_new_workspace_has_its_caps_and_an_admin_key(operate, database):
    name = f"Acme {uuid4()}"
    caps = "--max-active-runs", 3, "--monthly-spend-usd", "12.5", "--max-active-runs-per-subject", 2
    created = (await operate("workspace", "create", name, *caps, "--json")).json
    admin = await caller(database, created["apiKey"])
    assert (admin.workspace_id, admin.scopes) == (UUID(created["id"]), {"admin"})
    assert "exists" in (await operate("workspace", "create", name, "--max-active-runs", 99, code=1)).cause

    await operate("workspace", "update", created["id"], "--monthly-spend-usd", 0)
    [listed] = [each for each in (await operate("workspace", "list", "--json")).json["items"] if each["name"] == name]
    assert (listed["maxActiveRuns"], listed["maxActiveRunsPerSubject"], listed["monthlySpendUsd"]) == (3, 2, 0)
    lifted = await operate(
        "workspace", "update", name, "--max-active-runs-per-subject", "none", "--retention-days", 30, "--json"
    )
    assert (lifted.json["maxActiveRunsPerSubject"], lifted.json["retentionDays"]) == (None, 30)


@pytest.mark.parametrize("amount", ["-1", "nan", "12,50", "lots"])
async def test_a_bad_cap_is_named_and_creates_nothing(operate, amount):
    name = str(uuid4())
    refused = await operate("workspace", "create", name, "--monthly-spend-usd", amount, code=1)
    assert "monthlySpendUsd" in refused.cause
    assert "no workspace" in (await operate("workspace", "update", name, code=1)).cause


async def test_a_lost_admin_key_can_be_replaced(operate, database):
    name = str(uuid4())
    lost = (await operate("workspace", "create", name, "--json")).json["apiKey"]
    [old] = (await operate("workspace", "list-keys", name, "--json")).json["items"]
    new = (await operate("workspace", "create-key", name, "--scope", "admin", "--json")).json
    await operate("workspace", "revoke-key", name, old["id"])
    assert (await caller(database, new["key"])).scopes == {"admin"}
    with pytest.raises(Refusal, match="revoked"):
        await caller(database, lost)


async def test_caps_on_what_a_workspace_stores_are_raised_and_put_back(operate, workspace_id):
    async def update(*caps, code=0):
        return await operate(
            "workspace", "update", workspace_id, *(f"--max-stored={cap}" for cap in caps), "--json", code=code
        )

    await update("documents=2000000", "keys=0")
    caps = (await update("keys=default")).json["maxStored"]
    assert (caps["documents"], caps["keys"]) == (2_000_000, 10_000)
    assert "KIND=N" in (await update("documents", code=1)).cause
    assert "documentCharacters" in (await update("docs=1", code=1)).cause


async def test_a_users_key_follows_their_memberships(operate, database, workspace_id):
    email = f"{uuid4()}@example.com"
    assert "no user" in (await operate("user", "add", email, workspace_id, code=1)).cause
    await operate("user", "create", email.upper())
    await operate("user", "add", email, workspace_id, "--scope", "kb:read")
    key = (await operate("user", "create-key", email, "--json")).json
    member = await caller(database, key["key"])
    assert (member.workspace_id, member.scopes) == (workspace_id, {"kb:read"})
    assert email in (await operate("user", "list-keys")).out

    await operate("user", "remove", email, workspace_id)
    with pytest.raises(Refusal, match="0 workspaces"):
        await caller(database, key["key"])


async def test_an_operator_key_works_until_it_is_revoked(operate, database):
    key = (await operate("operator", "create-key", "--json")).json
    await Authenticator(database).require_operator(f"Bearer {key['key']}")
    listed = (await operate("operator", "list-keys")).out
    assert key["id"] in listed and key["key"] not in listed
    await operate("operator", "revoke-key", key["id"])
    with pytest.raises(Refusal, match="revoked"):
        await Authenticator(database).require_operator(f"Bearer {key['key']}")


async def test_a_superuser_is_refused_since_it_would_change_every_workspace(command, monkeypatch, database_urls):
    monkeypatch.setenv("PORTS_DATABASE_URL", database_urls.admin)
    assert "superuser" in (await command("workspace", "create", "any", code=78)).cause


async def test_a_database_that_is_absent_gets_a_cause_without_the_password(command, monkeypatch):
    assert "no stack is running" in (await command("workspace", "list", code=78)).cause
    with Reservations() as reservations:
        monkeypatch.setenv("PORTS_DATABASE_URL", f"postgresql://me:hunter2@127.0.0.1:{reservations.reserve()}/ports")
        cause = (await command("workspace", "list", code=78)).cause
    assert "cannot connect to Postgres" in cause and "hunter2" not in cause


async def test_init_and_migrate_prepare_an_existing_server(command, monkeypatch, servers, database_urls):
    init = "db", "init", servers.admin_url, "--database", f"db_{uuid4().hex}"
    assert "--owner-password" in (await command(*init, code=78)).cause

    monkeypatch.setenv("PORTS_OWNER_PASSWORD", urlsplit(database_urls.owner).password)
    monkeypatch.setenv("PORTS_SERVICE_PASSWORD", urlsplit(database_urls.service).password)
    urls = (await command(*init, "--json")).json
    monkeypatch.setenv("PORTS_DATABASE_URL", urls["databaseUrl"])
    assert "run `ports migrate`" in (await command("workspace", "list", code=78)).cause
    assert "PORTS_MIGRATION_DATABASE_URL" in (await command("migrate", code=78)).cause

    monkeypatch.setenv("PORTS_MIGRATION_DATABASE_URL", urls["migrationDatabaseUrl"])
    assert (await command("migrate", "--json")).json == {"applied": list(schema.migrations())}
    assert (await command("migrate", "--json")).json == {"applied": []}
    assert (await command("workspace", "list", "--json")).json == {"items": []}


async def test_a_service_that_cannot_start_says_why_in_one_line(command):
    assert "PORTS_DATABASE_URL" in (await command("serve", "admission", code=78)).cause


@pytest.mark.parametrize("name", NAMES)
async def test_every_command_has_help(command, name):
    assert f"Usage: ports {name}" in (await command(name, "--help")).out


def test_help_loads_no_service_and_no_heavy_library():
    traced = [sys.executable, "-X", "importtime", "-m", "ports_cli", "--help"]
    imports = subprocess.run(traced, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports.splitlines()}
    assert {name for name in loaded if name.startswith("ports_")} == {"ports_cli", "ports_common"}
    assert not loaded & {"asyncpg", "fastapi", "grpc", "httpx", "litellm"}
