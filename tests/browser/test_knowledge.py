"""Uploads, entities, named queries and memory."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.support.model_server import Call
from tests.support.runs import ok
from tests.support.unattended import items

pytestmark = pytest.mark.slow


def file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


async def test_an_upload_replaces_nothing_unasked_and_a_search_loses_nothing(console, api, colleague):
    go, reports = asyncio.Event(), console.page.get_by_role("list", name="Uploads").get_by_role("listitem")
    console.expected_statuses = {422}

    async def hold(route):
        await go.wait()
        await route.fallback()

    await console.visit("/documents")
    await console.fill({"Folder": "shop"})
    await colleague.document("shop/README.md", "# Theirs\n\nTea.")
    await console.page.route("**/api/v1/documents", hold, times=1)
    await console.field("Choose files").set_input_files(file("empty.md", ""))
    await console.field("Choose files").set_input_files(file("README.md", "# Mine\n\n" + "Filler. " * 80 + "VAT."))
    await expect(reports).to_have_text([re.compile("sending"), re.compile("waiting")])
    go.set()
    await console.fill({"Search the documents": "tea"})
    await console.page.keyboard.press("Enter")
    await expect(console.link("Theirs")).to_be_visible()
    await expect(reports).to_have_text([re.compile("refused"), re.compile('exists shop/README.md .*"Theirs"')])

    await console.lose_reply("POST", "/documents")
    await console.button("Replace it").click()
    await expect(reports.last).to_contain_text("It may have been stored")
    assert [(one["title"], one["revision"]) for one in await items(api.http, "/documents")] == [("Mine", 2)]
    await console.visit("/documents?q=VAT")
    await expect(console.field("Folder")).to_have_value("shop")
    await expect(console.page.locator("mark")).to_be_in_viewport()


async def test_entities_are_imported_made_related_and_deleted(console, api, colleague):
    await api.document("acme.md", "Acme buys lamps.")
    console.expected_statuses = {404}
    await console.visit("/entities")
    await console.button("Import").click()
    await console.dialog.locator("[type=file]").set_input_files(file("a.csv", "Name;Type\nLamps;product\n"))
    await console.confirm("Import")
    await expect(console.link("Lamps")).to_be_visible()

    await console.button("New entity").click()
    await console.fill({"Name": "globex", "Type": "customer"})
    ok(await colleague.http.post("/entities", json={"name": "Globex", "type": "customer", "aliases": ["GX"]}))
    await console.button("Create").click()
    await expect(console.alert).to_contain_text("There is such a customer already")
    await console.fill({"Name": "Acme"})
    await console.confirm("Create")
    await expect(console.region("In documents")).to_contain_text("Acme buys lamps.")

    await console.button("Add").click()
    await console.fill({"Relation": "buys", "To": "lamps"})
    await console.lose_reply("POST", "/relations")
    await console.button("Add", console.dialog).click()
    await expect(console.alert).to_be_visible()
    await console.confirm("Add")
    await console.page.reload()
    await expect(console.region("Relations").get_by_role("listitem")).to_have_text([re.compile("Acme buys Lamps")])
    await console.button("Delete").click()
    await console.confirm("Delete")
    assert {one["name"]: one["aliases"] for one in await items(api.http, "/entities")} == {
        "Globex": ["GX"],
        "Lamps": [],
    }


async def test_a_database_is_connected_and_a_query_on_it_is_tried(console, stack):
    console.expected_statuses = {404, 412}
    await console.visit("/queries")
    await console.lose_reply("PUT", "/connectors/db")
    await console.button("New connector").click()
    await console.fill({"Name": "db", "URL": stack.urls.service})
    await console.button("Connect").click()
    await expect(console.alert).to_contain_text("A reply was lost")
    await console.button("Connect").click()
    await expect(console.alert).to_contain_text('"db" exists already')
    await console.confirm("Cancel")
    await console.button("New query").click()
    parameters = '[{"name": "n", "type": "integer"}, {"name": "who", "type": "subject"}]'
    sql = "SELECT $1::integer * 2 AS twice, $2::text AS who"
    await console.fill(
        {"Name": "twice", "Connector": ["db"], "Description": "D.", "SQL": sql, "Parameters": parameters}
    )
    await console.confirm("Save")
    await console.fill({"n": "21", "who": "007"})
    await console.button("Run").click()
    await expect(console.region("Try it")).to_contain_text('"twice": 42, "who": "007"')
    await console.fill({"n": str(2**53 + 1)})
    await console.button("Run").click()
    await expect(console.alert).to_contain_text("n: a browser rounds")


async def test_notes_are_read_whole_deleted_and_erased_by_subject(console, api, colleague, model):
    await api.agent(tools=["memory_save"])
    long = "\n".join(f"Line {number}." for number in range(9))
    for subject, text in (("ann", long), ("ann", "Likes tea."), ("bo", "Likes rugs.")):
        await api.run(model.script(Call("memory_save", {"text": text}), "Done."), subject=subject)
    notes = console.page.get_by_role("list", name="Notes").get_by_role("listitem")
    console.expected_statuses = {404}
    await console.visit("/memories?subject=ann")
    await console.button("Show all").click()
    assert await notes.last.locator("p").evaluate("(text) => text.scrollHeight === text.clientHeight")

    await console.button("Delete", notes.first).click()
    [tea, _] = await items(api.http, "/memories", subject="ann")
    ok(await colleague.http.delete(f"/memories/{tea['id']}"))
    await console.confirm("Delete")
    await expect(notes).to_have_count(1)
    await console.lose_reply("DELETE", "/memories")
    await console.button("Erase all").click()
    await console.confirm("Erase all")
    await console.page.reload()
    await console.shows("There are no notes about ann")
    assert [note["subject"] for note in await items(api.http, "/memories")] == ["bo"]
