"""Workspace keys and users' keys."""

import pytest

from ports_common.auth import callers
from ports_common.auth.keys import DEFAULT_SCOPES, Scope
from ports_common.auth.store import users
from ports_common.base.errors import Refusal
from tests.support.runs import ok, refused
from tests.support.waiting import eventually


async def test_a_key_is_shown_once_stored_as_a_hash_and_revocable(tenant, stack):
    created = ok(await tenant.http.post("/keys", json={"name": "app"}), 201)
    assert created["key"].startswith("eli_sk_")
    assert created["scopes"] == ["agents:run", "runs:read", "kb:read"]
    assert created["key"] not in (await tenant.http.get("/keys")).text
    async with stack.database.workspace(tenant.id) as connection:
        assert created["key"] not in await connection.fetchval("SELECT string_agg(k::text, '') FROM api_keys k")

    http = stack.client(created["key"])
    ok(await http.get("/runs"))
    ok(await tenant.http.delete(f"/keys/{created['id']}"), 204)

    async def turned_away():
        return (await http.get("/runs")).status_code == 401

    await eventually(turned_away)


async def test_a_missing_or_unknown_key_is_unauthenticated(stack):
    for header in (None, "Bearer", "Basic abc", "Bearer eli_sk_unknown", "Bearer eli_et_x", b"Bearer \xe9"):
        response = await stack.client(None).get("/runs", headers={"Authorization": header} if header else {})
        refused(response, 401, "unauthenticated")
        assert response.headers["www-authenticate"] == "Bearer"


async def test_the_keys_that_a_replica_has_seen_are_not_kept(database, monkeypatch):
    monkeypatch.setattr(callers, "CACHE_SECONDS", 0)
    authenticator = callers.Authenticator(database)
    for secret in ("eli_sk_one", "eli_sk_two", "eli_sk_three", "eli_sk_" + "x" * 60_000):
        with pytest.raises(Refusal, match="unknown"):
            await authenticator.caller(f"Bearer {secret}")
    assert list(authenticator._cache) == ["eli_sk_three"]


async def test_a_user_in_several_workspaces_names_one_and_has_that_ones_scopes(stack):
    first, second, foreign = await stack.tenant(), await stack.tenant(), await stack.tenant()
    user_id = await users.ensure_user(stack.database, f"{first.id}@example.com")

    async def join(tenant, scopes):
        async with stack.database.workspace(tenant.id) as connection:
            await users.put_membership(connection, user_id, scopes)
        return stack.client((await users.create_global_key(stack.database, user_id, "laptop"))[1].secret)

    ok(await (await join(first, [Scope.ADMIN])).get("/usage"))
    http = await join(second, DEFAULT_SCOPES)
    refused(await http.get("/runs"), 400, "workspace_required")
    ok(await http.get("/usage", headers={"X-Workspace-Id": str(first.id)}))
    ok(await http.get("/runs", headers={"X-Workspace-Id": str(second.id)}))
    refused(await http.get("/usage", headers={"X-Workspace-Id": str(second.id)}), 403, "missing_scope")
    refused(await http.get("/runs", headers={"X-Workspace-Id": str(foreign.id)}), 404, "not_found")
    refused(await http.get("/runs", headers={"X-Workspace-Id": "first"}), 422, "invalid_request")


async def test_a_workspace_key_cannot_name_another_workspace(tenant, stack):
    other = await stack.tenant()
    refused(await tenant.http.get("/runs", headers={"X-Workspace-Id": str(other.id)}), 404, "not_found")
