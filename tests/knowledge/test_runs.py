"""The knowledge tools inside real runs."""

import json

from fpdf import FPDF

from tests.support.model_server import Call, Reply
from tests.support.runs import steps_of

ALL_TOOLS = ["kb_search", "kb_doc_read", "kb_list_docs", "kb_entity_lookup", "kb_graph_query", "kb_document_lineage"]


async def run(kb, script, *, subject=None, **config):
    config = {"systemPrompt": "Answer.", "tools": ALL_TOOLS, "dataEnabled": True, **config}
    await kb.send("PUT", "/agents/helper", json={"config": config})
    created = await kb.send("POST", "/agents/helper/runs", json={"input": script.task, "subject": subject})
    ended = await kb.get(f"/runs/{created['id']}", wait=60)
    assert ended["status"] == "succeeded", ended["error"]
    return ended


def tool_steps(ended):
    return [step for step in ended["steps"] if step["kind"] == "tool_call"]


async def test_an_empty_workspace_gives_empty_results_and_the_run_succeeds(running_kb, model):
    calls = [
        Call("kb_search", {"query": "refunds"}),
        Call("kb_list_docs"),
        Call("kb_entity_lookup", {"name": "Acme"}),
        Call("kb_graph_query", {"entity": "Acme"}),
        Call("kb_data"),
    ]

    ended = await run(running_kb, model.script(Reply(calls=calls), "I found nothing."))

    assert [(step["status"], any(step["output"].values())) for step in tool_steps(ended)] == [("ok", False)] * 5


async def test_nothing_outside_the_scope_reaches_the_model(running_kb, model):
    kb = running_kb
    await kb.add("public/a.md", "Ann sets the budget.")
    hidden = await kb.add("private/SECRET.md", "Ann has a SECRET budget.")
    await kb.entity("person", "Ann", path="public/")
    await kb.entity("person", "SECRET agent", path="private/")
    await kb.relate("Ann", "knows", "SECRET agent")
    script = model.script(
        Reply(
            calls=[
                Call("kb_search", {"query": "budget"}),
                Call("kb_list_docs"),
                Call("kb_entity_lookup", {"name": "Ann"}),
                Call("kb_graph_query", {"entity": "Ann"}),
                Call("kb_doc_read", {"docId": hidden["id"]}),
                Call("kb_document_lineage", {"docId": hidden["id"]}),
            ]
        ),
        "Ann does [1].",
    )

    ended = await run(kb, script, kbScope={"pathPrefixes": ["public/"]})

    assert [step["status"] for step in tool_steps(ended)] == ["ok"] * 4 + ["error"] * 2
    assert [citation["quote"] for citation in ended["citations"]] == ["Ann sets the budget."]
    assert "SECRET" not in json.dumps([ended, script.requests[-1].body])


async def test_a_citation_outlives_an_edit_and_shows_in_the_lineage(running_kb, model):
    kb = running_kb
    document = await kb.add("refunds.md", "Refunds take five days.")
    ended = await run(kb, model.script(Call("kb_doc_read", {"docId": document["id"]}), "Five days [1]."))

    await kb.add("refunds.md", "Refunds take nine days.")

    [citation] = ended["citations"]
    chunk = await kb.get(f"/documents/{citation['docId']}/chunks/{citation['chunkId']}")
    assert chunk["text"] == citation["quote"] == "Refunds take five days."
    lineage = await kb.get(f"/documents/{document['id']}/lineage")
    assert [each["runId"] for each in lineage["citedBy"]] == [ended["id"]]


async def test_lineage_tells_an_end_users_run_of_no_run_that_they_cannot_see(api, model):
    await api.agent(tools=ALL_TOOLS)
    document = {"docId": (await api.document("refunds.md", "Refunds take five days."))["id"]}
    askers = [
        {"subject": "ann", "visibleToSubject": True},
        {"subject": "bo", "visibleToSubject": True},
        {"subject": "ann"},
    ]
    citing = [await api.run(model.script(Call("kb_doc_read", document), "Five [1]."), **asker) for asker in askers]

    for asker, expected in zip(askers, (citing[:1], citing[1:2], citing[::-1]), strict=True):
        traced = await api.run(model.script(Call("kb_document_lineage", document), "Done."), **asker)
        [step] = steps_of(traced, "tool_call")
        assert [each["runId"] for each in step["output"]["citedBy"]] == [run["id"] for run in expected]


async def test_the_subject_of_the_run_reaches_a_query_and_not_the_model(running_kb, model, database_urls):
    kb = running_kb
    await kb.send("PUT", "/connectors/shop", json={"url": database_urls.service})
    query = {"connector": "shop", "description": "Who asks.", "sql": "SELECT $1 = 'user-17' AS expected"}
    await kb.send("PUT", "/queries/who", json=query | {"parameters": [{"name": "asker", "type": "subject"}]})
    script = model.script(Call("kb_data"), Call("kb_data", {"query": "who"}), "Done.")

    ended = await run(kb, script, subject="user-17")

    assert tool_steps(ended)[1]["output"]["rows"] == [{"expected": True}]
    heard = json.dumps(script.requests[-1].body)
    assert "user-17" not in heard
    assert "asker" not in heard


async def test_a_run_finds_its_own_subjects_documents_until_the_subject_is_erased(running_kb, model):
    kb = running_kb
    for subject, path in [("ann", "lease.md"), ("ann", "deposit.md"), ("bob", "lease.md"), (None, "rules.md")]:
        await kb.add(path, f"The {path} of {subject or 'all'} is about rent.", subject=subject)

    async def found_by(subject):
        ended = await run(kb, model.script(Call("kb_search", {"query": "rent"}), "Yes [1]."), subject=subject)
        return sorted(result["text"].split()[3] for result in tool_steps(ended)[0]["output"]["results"])

    assert [await found_by("ann"), await found_by(None)] == [["all", "ann", "ann"], ["all"]]

    await kb.send("DELETE", "/subjects/ann")

    assert [await found_by("ann"), await found_by("bob")] == [["all"], ["all", "bob"]]
    async with kb.tenant.cluster.database.workspace(kb.tenant.id) as connection:
        for table in ("documents", "document_revisions", "chunks", "indexed_chunks", "index_parts"):
            assert await connection.fetchval(f"SELECT count(*) FROM {table}") == 2
        assert await connection.fetch("SELECT FROM search_terms WHERE term ^@ 'deposit'") == []


async def test_an_end_user_gets_a_citation_with_the_whole_passage_and_where_it_is_from(running_kb, model):
    kb, pdf = running_kb, FPDF()
    pdf.set_font("helvetica")
    for text in ("Welcome.", "We check each parcel with care. " * 56 + "Refunds take thirty days."):
        pdf.add_page()
        pdf.multi_cell(0, text=text)
    await kb.upload("terms.pdf", bytes(pdf.output()), path="shop/terms.pdf", source="https://example.com/terms.pdf")
    config = {"systemPrompt": "Answer.", "tools": ["kb_search"], "guardrails": {"citations": {"required": True}}}
    await kb.send("PUT", "/agents/helper", json={"config": config})
    minted = await kb.send("POST", "/tokens", json={"subject": "ann", "agents": ["helper"]})
    as_ann = {"headers": {"Authorization": f"Bearer {minted['token']}"}}
    script = model.script(Call("kb_search", {"query": "refunds"}), "As ruled in [2019] ABC 12, thirty days【1】.")

    created = await kb.send("POST", "/agents/helper/runs", json={"input": script.task}, **as_ann)
    ended = await kb.send("GET", f"/runs/{created['id']}?wait=60", **as_ann)

    [citation], [passage] = ended["citations"], await kb.search("refunds")
    for each in (citation, passage):
        assert (each["path"], each["source"], each["page"]) == ("shop/terms.pdf", "https://example.com/terms.pdf", 2)
    assert citation["quote"] == passage["text"]
    assert len(citation["quote"]) > 1800
