import pytest

from ports_knowledge.store.entities import MAX_NAMESAKES
from ports_tools.tool import ToolError


@pytest.fixture
async def company(kb):
    people = "name,aliases,role\nAda Lovelace,Ada;The Countess,CTO\nBob Stone,,Engineer\nCy Young,,Intern\nLoner,,\n"
    await kb.send("POST", "/entities/import?type=person", content=people)
    await kb.entity("system", "Billing API", authority="official", lifecycle="deprecated")
    links = "from,type,to\nBob Stone,reports_to,Ada\nCy Young,reports_to,Bob Stone\nAda,owns,Billing API\n"
    await kb.send("POST", "/relations/import", content=links)
    return kb


async def walk(kb, **query):
    found = await kb.call("kb_graph_query", query)
    return [(relation["from"], relation["type"], relation["to"]) for relation in found["relations"]]


async def test_an_entity_is_found_by_name_alias_id_or_words(company):
    [ada] = (await company.get("/entities", name="Ada"))["items"]

    for name in ("ADA  lovelace", "the countess", "Lovelace", ada["id"]):
        [found] = (await company.call("kb_entity_lookup", {"name": name}))["entities"]
        assert (found["name"], found["attributes"]) == ("Ada Lovelace", {"role": "CTO"})
    assert (await company.call("kb_entity_lookup", {"name": "Ada", "type": "system"}))["entities"] == []
    assert (await company.call("kb_entity_lookup", {"name": "Ada Stone"}))["entities"] == []


async def test_entities_are_listed_by_type_with_their_labels(company):
    systems = await company.call("kb_entity_lookup", {"type": "System"})
    first = await company.get("/entities", type="person", limit=3)
    second = await company.get("/entities", type="person", cursor=first["nextCursor"])

    assert [(e["name"], e["authority"], e["lifecycle"]) for e in systems["entities"]] == [
        ("Billing API", "official", "deprecated")
    ]
    assert [e["name"] for e in first["items"] + second["items"]] == ["Ada Lovelace", "Bob Stone", "Cy Young", "Loner"]


async def test_mentions_follow_documents_and_entities_in_either_order(kb):
    await kb.add("before", "Ask ACME Corp-owned teams.")
    acme = await kb.entity("company", "Acme Corp", aliases=["Roadrunner"])
    after = await kb.add("after", "Roadrunner's invoice is late.")
    await kb.add("scattered", "The corp met acme. Acme corporation.")

    async def mentions():
        return [chunk["path"] for chunk in (await kb.get(f"/entities/{acme['id']}/mentions"))["results"]]

    found = await kb.call("kb_entity_lookup", {"name": "acme corp"})
    assert [passage["path"] for passage in found["passages"]] == await mentions() == ["before", "after"]
    assert found["entities"][0]["mentionedIn"] == [passage["chunkId"] for passage in found["passages"]]
    assert [e["name"] for e in (await kb.get(f"/documents/{after['id']}/lineage"))["entities"]] == ["Acme Corp"]

    await kb.add("before", "Ask nobody.")
    assert await mentions() == ["after"]
    assert (await kb.entity("Company", "ACME corp"))["id"] == acme["id"]
    assert await mentions() == []


async def test_lineage_goes_back_to_sources_and_forward_to_entities(company):
    await company.add("a.md", "Draft by Cy Young.", source="https://old.example")
    document = await company.add("a.md", "Bob Stone runs the Billing API. Ada Byron.", source="https://new.example")

    lineage = await company.call("kb_document_lineage", {"docId": document["id"]})

    assert [(each["revision"], each["source"]) for each in lineage["revisions"]] == [
        (2, "https://new.example"),
        (1, "https://old.example"),
    ]
    assert [entity["name"] for entity in lineage["entities"]] == ["Ada Lovelace", "Bob Stone", "Billing API"]
    assert not lineage["truncated"]
    assert (await company.call("kb_document_lineage", {"docId": document["id"], "limit": 2}))["truncated"]


async def test_a_name_made_of_stop_words_is_no_mention(kb):
    document = await kb.add("a.md", "It works.")
    team = await kb.entity("team", "IT")

    assert (await kb.get(f"/documents/{document['id']}/lineage"))["entities"] == []
    assert (await kb.get(f"/entities/{team['id']}/mentions"))["results"] == []


async def test_neighbours_follow_direction_type_and_depth(company):
    bob, cy = ("Bob Stone", "reports_to", "Ada Lovelace"), ("Cy Young", "reports_to", "Bob Stone")
    owns = ("Ada Lovelace", "owns", "Billing API")

    assert set(await walk(company, entity="Ada")) == {bob, owns}
    assert await walk(company, entity="Ada", direction="out") == [owns]
    assert await walk(company, entity="Ada", relation="Reports To", depth=5) == [bob, cy]
    assert await walk(company, entity="Nobody") == []


async def test_a_path_is_a_shortest_one_in_order(company):
    assert [step[1] for step in await walk(company, entity="Cy Young", to="Billing API", direction="out")] == [
        "reports_to",
        "reports_to",
        "owns",
    ]
    assert await walk(company, entity="Cy Young", to="Billing API", depth=2) == []
    assert await walk(company, entity="Billing API", to="Cy Young", direction="out") == []
    assert await walk(company, entity="Ada", to="Loner") == []

    await company.relate("Cy Young", "shadows", "Ada")

    path = await company.get("/graph", entity="Billing API", to="Cy Young")
    assert [relation["type"] for relation in path["relations"]] == ["owns", "shadows"]
    assert [entity["name"] for entity in path["entities"]] == ["Billing API", "Cy Young", "Ada Lovelace"]


async def test_a_dense_graph_is_cut_off_and_says_so(kb):
    names = [f"n{number}" for number in range(20)]
    await kb.send("POST", "/entities/import?type=node", json=[{"name": name} for name in names])
    await kb.send("POST", "/relations/import?type=link", json=[{"from": a, "to": b} for a in names for b in names])

    found = await kb.call("kb_graph_query", {"entity": "n0", "depth": 6, "limit": 50})

    assert len({relation["id"] for relation in found["relations"]}) == 50
    assert found["truncated"]


async def test_an_ambiguous_name_is_never_guessed(kb):
    await kb.entity("planet", "Mercury")
    await kb.entity("element", "Mercury")
    await kb.entity("star", "Sun")

    with pytest.raises(ToolError, match=r"could be 2 entities: element Mercury .* planet Mercury"):
        await walk(kb, entity="Mercury")
    assert "could be 2" in await kb.refusal("POST", "/relations", json={"from": "Mercury", "type": "x", "to": "Sun"})
    await kb.relate("Mercury", "orbits", "Sun", fromType="planet")
    assert await walk(kb, entity="Mercury", type="planet") == [("Mercury", "orbits", "Sun")]


async def test_a_name_with_too_many_bearers_needs_an_id(kb):
    await kb.send("POST", "/entities/import?type=x", json=[{"id": n, "name": "Same"} for n in range(MAX_NAMESAKES + 1)])

    assert "Give an id" in await kb.refusal("GET", "/entities?name=Same")
    assert [entity["externalId"] for entity in (await kb.get("/entities", name="7"))["items"]] == ["7"]


async def test_an_external_id_survives_a_rename(kb):
    first = await kb.entity("company", "Initech", externalId="C-1")
    second = await kb.entity("company", "Initrode", externalId="C-1")

    assert first["id"] == second["id"]
    assert (await kb.get("/entities", name="Initech"))["items"] == []
    assert (await kb.get("/entities", name="c-1"))["items"] == [second]


async def test_deleting_an_entity_deletes_its_relations_and_no_other_workspace_can(company, other_kb):
    [ada] = (await company.get("/entities", name="Ada"))["items"]
    relation, _ = (await company.get("/relations", entityId=ada["id"]))["items"]
    await other_kb.refusal("DELETE", f"/entities/{ada['id']}", 404)
    await other_kb.refusal("DELETE", f"/relations/{relation['id']}", 404)
    await other_kb.refusal("POST", "/relations", json={"from": ada["id"], "type": "is", "to": ada["id"]})

    await company.send("DELETE", f"/entities/{ada['id']}")

    assert [relation["from"] for relation in (await company.get("/relations"))["items"]] == ["Cy Young"]
