"""Every route that the OpenAPI document leaves out, with another workspace's key and another subject's token."""

from fastapi.routing import iter_route_contexts

from ports_gateway.app import create_app
from tests.edges.support import A2A, AG_UI, AI_SDK, ASK, VERSION, rpc, token_for
from tests.support.runs import Api, ok

SECRET = "theirs"
# It is the same for everyone, and needs no key.
PUBLIC = "/openapi.json"


def requests_naming(stack, run):
    """Each would read the run or answer its question."""
    [wait], prefix = run["waits"], run["id"].replace("-", "")
    call, interrupt = f"{prefix}_{wait['callId']}", f"{prefix}_{wait['id'].replace('-', '')}"
    part = {"type": "tool-ask_user", "toolCallId": call, "state": "output-available", "output": "B2"}
    resume = [{"interruptId": interrupt, "status": "resolved", "payload": "B2"}]
    result = {"role": "tool", "tool_call_id": call, "content": "B2"}
    message = {"messageId": "m", "taskId": run["id"], "parts": [{"text": "B2"}]}
    return [
        (f"{stack.url}/v1/chat/completions", {"model": "helper", "messages": [result]}),
        (AI_SDK, {"id": "t", "messages": [{"id": run["id"], "role": "assistant", "parts": [part]}]}),
        (AG_UI, {"threadId": "t", "runId": "r", "messages": [], "resume": resume}),
        *((A2A, rpc(method, message=message)) for method in ("SendMessage", "SendStreamingMessage")),
        (f"{A2A}/", rpc("GetTask", id=run["id"])),
        *((A2A, rpc(method, id=run["id"])) for method in ("GetTask", "SubscribeToTask", "CancelTask")),
    ]


def untried_routes(requests):
    routes = [route for route in iter_route_contexts(create_app().routes) if not route.include_in_schema]
    return [
        (method, route.path)
        for route in routes
        for method in route.methods
        if route.path != PUBLIC
        and not any(sent.method == method and route.path_regex.match(sent.url.path) for sent in requests)
    ]


async def try_the_run(http, stack, run):
    for url, body in requests_naming(stack, run):
        response = await http.post(url, json=body, headers=VERSION)
        if url.startswith(A2A):
            assert ok(response)["error"]["code"] == -32001
        else:
            assert response.status_code == (404 if url in (AI_SDK, AG_UI) else 400), response.text
    assert ok(await http.post(A2A, json=rpc("ListTasks"), headers=VERSION))["result"]["tasks"] == []
    for query in ({}, {"subject": "ann"}):
        assert (await http.get(f"{AI_SDK}/t/stream", params=query)).status_code in (204, 403)


async def try_the_agent(http, stack):
    """One that the caller has not been given."""
    assert SECRET not in str(ok(await http.get(f"{stack.url}/v1/models")))
    for url in (f"{stack.url}/v1/models/{SECRET}", f"/agents/{SECRET}/a2a/.well-known/agent-card.json"):
        assert (await http.get(url)).status_code == 404


async def try_mcp(http, stack, *, is_token):
    """`test_every_tool.py` calls the tools."""
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    for method in ("POST", "GET", "DELETE"):
        for path in ("", "/", f"/agents/{SECRET}", f"/agents/{SECRET}/"):
            with_a_key = 404 if SECRET in path else 200 if method == "POST" else 405
            response = await http.request(method, f"{stack.url}/api/mcp{path}", json=ping)
            assert response.status_code == (403 if is_token else with_a_key), (method, path)


async def test_no_route_reaches_what_belongs_to_another_workspace_or_subject(api, stack, model):
    other = await stack.tenant()
    await Api(other.http).agent()
    for slug in ("helper", "other", SECRET):
        await api.agent(slug, tools=["ask_user"])
    ann = stack.client(await token_for(api, "ann"))
    run = await api.get(await Api(ann).run(model.script(ASK, "Found it."), threadId="t"))
    tokens = [await token_for(api, "bob"), await token_for(api, "ann", ["other"]), await token_for(other, "ann")]

    sent = []

    async def note(request):
        sent.append(request)

    for key in (other.key, *tokens):
        http = stack.client(key)
        http.event_hooks["request"].append(note)
        await try_the_run(http, stack, run)
        await try_the_agent(http, stack)
        await try_mcp(http, stack, is_token=key in tokens)
    assert untried_routes(sent) == []
    assert await api.get(run) == run

    assert ASK.arguments["question"] in (await ann.get(f"{AI_SDK}/t/stream")).text
    assert SECRET in (await api.http.get(f"{stack.url}/v1/models")).text
    for url, body in requests_naming(stack, run)[:3]:
        assert "Found it." in (await ann.post(url, json=body)).text
