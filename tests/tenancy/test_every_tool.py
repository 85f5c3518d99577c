"""Every built-in tool is asked for Ann's things: in her run, in another subject's, and in another workspace.

The strangers use her agent's slug and her thread's id, and in the other workspace her name too.
"""

import pytest

from ports_common.agents.caller_tools import READ_RESULT_TOOL
from ports_tools.registry import QUERY_TOOL, build_registry
from tests.mcp.client import connect, tool_names
from tests.support.model_server import Call, Reply
from tests.support.runs import Api, end_user, ok, refused
from tests.support.waiting import eventually

# In what the whole workspace may read, and in what is Ann's alone.
SHARED, PRIVATE = "zanzibar", "timbuktu"
RUN_TOOLS = {*build_registry(()).for_runs}
# These name nothing that is stored. What can be reached of them is their wait.
ONLY_WAIT = [Call("ask_user", {"question": "Which?"}), Call("sleep", {"seconds": 3600})]

pytestmark = pytest.mark.slow


def probes(model, ids):
    """Each call, and the words that it finds for Ann."""

    def passing_on(request):
        return " ".join(request.tool_results)

    errand = model.script(Reply(calls=[Call("kb_search", {"query": "lease"})]), passing_on)
    both, shared, private = {SHARED, PRIVATE}, {SHARED}, {PRIVATE}
    return [
        (Call("kb_search", {"query": "lease"}), both),
        (Call("kb_list_docs"), both),
        *(
            (Call(name, {"docId": ids[word]}), {word})
            for name in ("kb_doc_read", "kb_document_lineage")
            for word in both
        ),
        (Call("kb_entity_lookup", {"name": "Acme"}), both),
        (Call("kb_entity_lookup", {"name": ids["entity"]}), both),
        (Call("kb_graph_query", {"entity": ids["entity"]}), shared),
        (Call("kb_data"), shared),
        (Call("kb_data", {"query": "office"}), shared),
        (Call("kb_data", {"query": "home"}), private),
        (Call("memory_search"), private),
        (Call("memory_save", {"text": "Has moved.", "replaces": ids["note"]}), set()),
        (Call("wait_for_event", {"name": "paid", "timeoutSeconds": 0}), private),
        (Call("delegate", {"agent": "clerk", "input": errand.task}), both),
        (Call(QUERY_TOOL, {"question": model.script(lambda request: request.last.text, task="lease").task}), shared),
    ]


def words_in(text):
    return {word for word in (SHARED, PRIVATE) if word in text}


async def publish(api):
    await api.agent("clerk", tools=["kb_search"])
    await api.agent(tools=sorted(RUN_TOOLS - {"delegate"}), subAgents=["clerk"])


@pytest.fixture
async def other(stack):
    tenant = await stack.tenant()
    await publish(Api(tenant.http))
    return tenant


@pytest.fixture
async def ann(api, stack):
    await publish(api)
    return await end_user(api, stack, "ann")


@pytest.fixture
async def strangers(api, stack, other, ann):
    """Each with what it may read."""
    return [(await end_user(api, stack, "bob"), {SHARED}), (await end_user(Api(other.http), stack, "ann"), set())]


@pytest.fixture
async def ids(api, ann, stack, model):
    http = api.http
    entity = ok(await http.post("/entities", json={"type": "company", "name": "Acme"}))
    ok(await http.post("/entities", json={"type": "place", "name": SHARED}))
    ok(await http.post("/relations", json={"from": "Acme", "type": "in", "to": SHARED}))
    ok(await http.put("/connectors/shop", json={"url": stack.urls.service}))
    for name, sql, parameters in (
        ("office", f"SELECT '{SHARED}' AS town", []),
        ("home", f"SELECT '{PRIVATE}' AS town WHERE $1 = 'ann'", [{"name": "asker", "type": "subject"}]),
    ):
        query = {"connector": "shop", "description": SHARED, "sql": sql, "parameters": parameters}
        ok(await http.put(f"/queries/{name}", json=query))
    await ann.run(model.script(Call("memory_save", {"text": f"Lives in {PRIVATE}."}), "Noted."))
    found = {"entity": entity["id"], "note": ok(await http.get("/memories"))["items"][0]["id"]}
    for word, subject in ((SHARED, None), (PRIVATE, "ann")):
        found[word] = (await api.document(f"{word}.md", f"Acme has a lease in {word}.", subject=subject))["id"]
    return found


async def test_every_tool_is_in_this_test(model):
    named = {call.name for call, _ in probes(model, dict.fromkeys((SHARED, PRIVATE, "entity", "note")))}
    assert named | {call.name for call in ONLY_WAIT} == RUN_TOOLS | {QUERY_TOOL}


async def test_in_a_run_a_tool_finds_nothing_of_another_subject_or_workspace(api, ann, strangers, ids, model):
    calls, finds = zip(*(probe for probe in probes(model, ids) if probe[0].name in RUN_TOOLS), strict=True)
    script = model.script(ONLY_WAIT[0], *calls, "Done.")
    anns = await ann.run(script, threadId="t")
    ok(await api.http.post(f"/runs/{anns['id']}/events", json={"name": "paid", "data": PRIVATE}))

    async def found_by(caller, run):
        ok(await caller.answer(run["waits"][0], "Go on."))

        async def succeeded():
            return (await caller.wait(run))["status"] == "succeeded"

        await eventually(succeeded)  # it is suspended for a moment while it waits for the event
        return [
            (call.name, words_in(text)) for call, text in zip(calls, script.requests[-1].tool_results[1:], strict=True)
        ]

    def expected(allowed):
        return [(call.name, words & allowed) for call, words in zip(calls, finds, strict=True)]

    for caller, allowed in strangers:
        assert await found_by(caller, await caller.run(script, threadId="t")) == expected(allowed)
    # Last, which shows that they have neither replaced her note nor taken her event.
    assert await found_by(ann, anns) == expected({SHARED, PRIVATE})


async def test_a_stranger_cannot_close_a_wait(api, ann, strangers, model):
    run = await api.get(await ann.run(model.script(Reply(calls=ONLY_WAIT))))
    assert len(run["waits"]) == len(ONLY_WAIT)
    for caller, _ in strangers:
        for wait in run["waits"]:
            refused(await caller.answer(wait, "Mine."), 404, "not_found")
    assert await api.get(run) == run


async def test_the_rest_of_a_long_result_is_read_only_in_its_own_run(api, ann, strangers, model):
    """The loop answers this tool itself, so it is in no registry."""
    read = Call(READ_RESULT_TOOL, {"callId": "0-0", "offset": 0})
    script = model.script(ONLY_WAIT[0], read, "Done.")
    long_answers = [(ann, PRIVATE), *((caller, "own") for caller, _ in strangers)]
    for caller, word in long_answers:
        run = await caller.run(script, threadId="t")
        ok(await caller.answer(run["waits"][0], f"{word} " * 25_000))
        await caller.wait(run)
        page = script.requests[-1].tool_results[-1]
        assert f"{word} {word}" in page and (PRIVATE in page) == (caller is ann)


@pytest.mark.parametrize("agent", [None, "helper"])
async def test_over_mcp_a_tool_finds_nothing_of_another_workspace_or_any_subject(tenant, other, ids, model, agent):
    for caller, allowed in ((tenant, {SHARED}), (other, set())):
        async with connect(caller, agent) as client:
            served = await tool_names(client)
            tried = [probe for probe in probes(model, ids) if probe[0].name in served]
            assert {call.name for call, _ in tried} == served
            for call, finds in tried:
                result = await client.call_tool(call.name, call.arguments)
                assert words_in(result.model_dump_json()) == finds & allowed, call
