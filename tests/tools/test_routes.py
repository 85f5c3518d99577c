"""The admin's routes for MCP servers, memories and tasks, and the list of tools."""

from uuid import uuid4

import pytest

from ports_common.tasks.enqueuing import enqueue
from ports_tools.store import memories

SECRET = "s3cret-token-value"
URL = "http://127.0.0.1:9/mcp"


async def every(tenant, path, **params):
    """All of a list, one item to a page."""
    items, cursor = [], ""
    while cursor is not None:
        page = (await tenant.http.get(path, params={"limit": 1, "cursor": cursor, **params})).json()
        items, cursor = items + page["items"], page["nextCursor"]
    return items


async def test_headers_are_stored_encrypted_and_never_read_back(stack, tenant):
    body = {"url": URL, "headers": {"Authorization": f" Bearer {SECRET}\n"}, "timeoutSeconds": 5}
    replies = [await tenant.http.put("/mcp-servers/shop", json=body)]
    replies += [await tenant.http.get(path) for path in ("/mcp-servers/shop", "/mcp-servers")]

    assert (replies[1].json()["headerNames"], replies[1].json()["timeoutSeconds"]) == (["Authorization"], 5)
    assert all(
        reply.status_code == 200 and SECRET not in reply.text and "sealed" not in reply.text for reply in replies
    )
    async with stack.database.workspace(tenant.id) as connection:
        assert SECRET not in repr(dict(await connection.fetchrow("SELECT * FROM mcp_servers")))


async def test_omitted_headers_stay_but_never_follow_to_a_new_address(tenant):
    async def header_names(**body):
        return (await tenant.http.put("/mcp-servers/shop", json=body)).json()["headerNames"]

    for change in ({"url": URL + "2"}, {"url": URL, "headers": {}}):
        assert await header_names(url=URL, headers={"X-Key": SECRET}) == ["X-Key"]
        assert await header_names(url=URL, readOnlyTools=["lookup"]) == ["X-Key"]
        assert await header_names(**change) == []


@pytest.mark.parametrize(
    ("name", "fields", "detail"),
    [
        ("a__b", {}, "`__` joins a server to a tool"),
        ("shop_", {}, "`__` joins a server to a tool"),
        ("shop", {"url": "ftp://127.0.0.1/mcp"}, "http:// or https://"),
        ("shop", {"url": f"http://me:{SECRET}@127.0.0.1/"}, "put credentials in `headers`"),
        ("shop", {"url": "http://[::1]:9/mcp"}, "::1 is not a public address"),
        ("shop", {"headers": {"X-Key": f"{SECRET}\r\nX-More: 1"}}, "the value of X-Key must be one line"),
        ("shop", {"headers": {f"Authorization: {SECRET}": ""}}, "no space or colon"),
        ("shop", {"headers": {"host": SECRET}}, "Ports sets host itself"),
        ("shop", {"headers": {"X-Key": SECRET, "x-key": SECRET}}, "given twice"),
        ("shop", {"timeoutSeconds": 0}, "timeoutSeconds"),
    ],
)
async def test_a_bad_server_is_refused_by_cause_without_echoing_secrets(tenant, name, fields, detail):
    response = await tenant.http.put(f"/mcp-servers/{name}", json={"url": URL, **fields})
    assert response.status_code == 422
    assert detail in response.json()["detail"]
    assert SECRET not in response.text


async def test_servers_are_listed_and_deleted_only_in_their_workspace(stack, tenant):
    for name in ("shop", "crm"):
        await tenant.http.put(f"/mcp-servers/{name}", json={"url": URL})
    other = await stack.tenant()
    assert [(await other.http.request(method, "/mcp-servers/crm")).status_code for method in ("GET", "DELETE")] == [
        404
    ] * 2
    assert [server["name"] for server in await every(tenant, "/mcp-servers")] == ["crm", "shop"]
    assert (await tenant.http.delete("/mcp-servers/crm")).status_code == 204
    assert [server["name"] for server in await every(tenant, "/mcp-servers")] == ["shop"]


async def test_an_admin_lists_and_erases_memories(stack, tenant):
    for agent, subject in [("a", "ann"), ("a", "bob"), ("b", "ann"), ("b", "bob")]:
        async with stack.database.workspace(tenant.id) as connection:
            await memories.insert_memory(connection, uuid4(), agent, subject, f"{agent} {subject}")

    async def texts(**filters):
        return [memory["text"] for memory in await every(tenant, "/memories", **filters)]

    assert await texts(subject="ann") == ["b ann", "a ann"]
    for unclear in ({}, {"subject": ""}, {"agent": "a", "subjcet": "ann"}):
        assert (await tenant.http.delete("/memories", params=unclear)).status_code == 422
    assert (await (await stack.tenant()).http.delete("/memories?subject=ann")).json() == {"erased": 0}
    assert (await tenant.http.delete("/memories?agent=a&subject=ann")).json() == {"erased": 1}
    newest = (await every(tenant, "/memories"))[0]["id"]
    assert [(await tenant.http.delete(f"/memories/{newest}")).status_code for _ in range(2)] == [204, 404]
    assert await texts() == ["b ann", "a bob"]


async def test_only_a_failed_task_can_be_retried(stack, tenant):
    async with stack.database.workspace(tenant.id) as connection:
        waiting, failed = [await enqueue(connection, "test.unserved", {}) for _ in range(2)]
        await connection.execute("UPDATE tasks SET status = 'failed', finished_at = now() WHERE id = $1", failed)
    assert [task["id"] for task in await every(tenant, "/tasks", status="failed")] == [str(failed)]
    statuses = [(await tenant.http.post(f"/tasks/{task}/retry")).status_code for task in (waiting, uuid4(), failed)]
    assert statuses == [409, 404, 200]
    assert [task["status"] for task in await every(tenant, "/tasks")] == ["queued", "queued"]


async def test_any_agent_key_lists_tools_but_the_rest_is_for_admins(stack, tenant):
    http = stack.client(await tenant.new_key("agents:run", "agents:write", "kb:read", "kb:write", "runs:read"))
    tools = {tool["name"]: tool for tool in (await http.get("/tools")).json()["items"]}
    assert (tools["memory_save"]["area"], tools["memory_save"]["effect"]) == ("memory", "idempotent")
    assert [tool["name"] for tool in await every(tenant, "/tools")] == list(tools)
    for route in (
        *("GET /mcp-servers", "GET /mcp-servers/shop", "PUT /mcp-servers/shop", "DELETE /mcp-servers/shop"),
        *("GET /memories", "DELETE /memories?agent=a", f"DELETE /memories/{uuid4()}"),
        *("GET /tasks", f"POST /tasks/{uuid4()}/retry"),
    ):
        assert (await http.request(*route.split())).status_code == 403, route
