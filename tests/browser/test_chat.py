"""The chat of examples/support-agent: its page, its backend and its shop, on a stack whose worker may be killed."""

import asyncio
import io
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import httpx
import pytest
from PIL import Image
from playwright.async_api import expect

from ports_cli.loopback import Reservations
from tests.browser.console import DESKTOP, PHONE, Console, open_console
from tests.browser.support_agent import Example, payments, scripted_slots
from tests.support.cluster import Cluster
from tests.support.model_server import Call, Reply
from tests.support.processes import Process
from tests.support.runs import Api, ok, steps_of

pytestmark = pytest.mark.slow

PHOTO_WIDTH = 320


def photo():
    Image.radial_gradient("L").resize((PHOTO_WIDTH, 240)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@dataclass
class Chat:
    tab: Console
    shop: Process

    async def say(self, text):
        await self.tab.field("Message").fill(text)
        await self.tab.button("Send").click()

    async def attach(self, name, data):
        async with self.tab.page.expect_file_chooser() as chooser:
            await self.tab.button("Attach a file").click()
        await (await chooser.value).set_files({"name": name, "mimeType": "application/octet-stream", "buffer": data})

    async def shows(self, text):
        await expect(self.tab.events).to_contain_text(text)

    async def reads(self, *lines):
        await expect(self.tab.events.locator(".eli-said > p, .eli-markdown")).to_have_text(lines)

    async def shows_the_photo(self):
        await expect(self.tab.page.get_by_role("img", name="lamp.png")).to_have_js_property("naturalWidth", PHOTO_WIDTH)

    async def is_accessible(self):
        for size in PHONE, DESKTOP:
            await self.tab.page.set_viewport_size(size)
            await self.tab.audit()


@pytest.fixture(scope="module")
def app_port():
    with Reservations() as reservations:
        yield reservations.reserve()


@pytest.fixture(scope="module")
async def stack(servers, model, app_port):
    slots = scripted_slots() | {"provider": model.slot(takesImages=True)}
    env = {"PORTS_CORS_ORIGINS": f"http://127.0.0.1:{app_port}", "PORTS_LEASE_SECONDS": 3}
    async with Cluster(servers, ("gateway", "admission", "streamer", "worker"), slots=slots, env=env) as cluster:
        yield cluster


@pytest.fixture
async def chat(browser, tenant, app_port, tmp_path):
    url, example = f"http://127.0.0.1:{app_port}", Example(tenant, tmp_path)

    async def serves():
        with suppress(httpx.TransportError):
            return (await tenant.http.get(url)).is_success
        return False

    await example.make("--jobs=2", "page", "agent")
    async with (
        example.running("shop") as shop,
        example.running("app", serves, APP_PORT=str(app_port)),
        open_console(browser, url, None) as tab,
    ):
        # That of a thread with no turn yet.
        tab.expected_statuses.add(404)
        await tab.visit("/")
        yield Chat(tab, shop)


async def turns_of(api: Api):
    thread = ok(await api.http.get("/agents/support/threads/first", params={"subject": "customer-17"}))
    return [await api.get(turn) for turn in thread["items"]]


@asynccontextmanager
async def worker_killed(stack):
    await stack.process("worker").kill()
    yield
    await stack.process("worker").start(wait=False)


async def test_refunds_and_a_change_of_mind_are_each_paid_once_while_workers_die(chat, stack, api):
    tab = chat.tab
    await chat.attach("lamp.png", photo())
    await chat.say("This arrived broken.")
    await chat.shows("Which order is it?")
    await chat.shows_the_photo()
    await chat.is_accessible()
    await tab.page.reload()
    await tab.button("1001 Night light").click()
    await chat.shows("The night light")
    async with worker_killed(stack):
        await tab.page.reload()
    await tab.button("Source 1: Refunds").click()
    await expect(tab.dialog).to_contain_text("If an item arrives broken")
    await tab.page.keyboard.press("Escape")
    assert payments(chat.shop) == ["Refunded $20 for order 1001"]
    assert ok(await api.http.get("/approvals", params={"status": "all"}))["items"] == []

    await chat.say("Another one is broken.")
    await expect(tab.button("1002 Floor lamp")).to_be_visible()
    await chat.say("the floor lamp")
    await chat.shows("refund is awaiting review")
    await expect(tab.button("Allow")).to_have_count(0)
    async with worker_killed(stack):
        await chat.is_accessible()
        assert len(payments(chat.shop)) == 1
        ok(await api.decide((await turns_of(api))[-1], "allow"))
    await chat.shows("I have refunded $200.")
    await expect(tab.button("Stop")).to_have_count(0)

    await chat.say("Order 1003 is broken too.")
    await chat.shows("refund is awaiting review")
    async with worker_killed(stack):
        await chat.say("Actually, make it store credit")
        await chat.shows("refund was cancelled")
    await tab.button("Credit 1003").click()
    await chat.shows("I have added $150 of store credit")
    await expect(tab.button("Stop")).to_have_count(0)

    paid = ["Refunded $20 for order 1001", "Refunded $200 for order 1002", "Credited $150 for order 1003"]
    assert payments(chat.shop) == paid
    turns = await turns_of(api)
    assert [[(each["toolName"], each["status"]) for each in turn["effects"]] for turn in turns] == [
        [("refund", "done")],
        [("refund", "done")],
        [("refund", "not_run"), ("store_credit", "done")],
    ]
    assert [(await api.http.get(f"/files/{file['id']}")).content for file in turns[0]["attachments"]] == [photo()]
    assert [step["output"]["text"] for step in steps_of(turns[2], "message")] == ["Actually, make it store credit"]

    live = await tab.events.locator(".eli-said > p, .eli-markdown").all_text_contents()
    await tab.page.reload()
    await chat.reads(*live)
    await chat.shows_the_photo()


async def test_a_reload_in_mid_answer_loses_nothing(chat, api, model, monkeypatch):
    tab, rest, seen = chat.tab, asyncio.Event(), []
    markup = "<img src=/planted onerror=alert(1)>"
    refund = Call("refund", {"order": "1001", "amount": 20})
    replies = [
        f"Hello {markup}",
        Call("ask_user", {"question": "Which order?", "choices": [markup]}),
        Reply("I will refund that now.", [refund], hold=rest, hold_after_chunks=3),
        Call("store_credit", {"order": "1001"}),
        "You have credit.",
        Reply("Let me think.", hold=asyncio.Event(), hold_after_chunks=2),
    ]

    def as_a_model_would(request):
        seen.extend(file for message in request.messages for file in message.files)
        return replies[sum(message.role == "assistant" for message in request.messages)]

    monkeypatch.setattr(model, "unscripted", model.script(as_a_model_would))
    config = ok(await api.http.get("/agents/support"))["config"]
    await api.agent("support", **config | {"modelSlot": "provider"})

    await chat.say(markup)
    await chat.shows("Hello")
    await expect(tab.button("Stop")).to_have_count(0)
    tab.expected_statuses.add(422)
    await chat.attach("lamp.exe", b"MZ")
    await expect(tab.alert).to_contain_text("lamp.exe: This kind of file cannot be attached.")
    await chat.attach("lamp.png", photo())
    await chat.say("It is broken.")
    await expect(tab.button(markup)).to_be_visible()
    await chat.say("1001")
    await chat.shows("I will refund")
    await chat.say("Actually, make it store credit")
    await expect(tab.page.locator(".eli-said-unsent")).to_have_count(0)

    await tab.page.reload()
    before = (markup, f"Hello {markup}", "It is broken.", "Which order?", "1001")
    await chat.reads(*before, "I will refund", "Actually, make it store credit")
    await chat.shows_the_photo()
    assert ("image/png", photo()) in seen

    rest.set()
    await chat.reads(*before, "I will refund that now.", "Actually, make it store credit", "You have credit.")
    assert payments(chat.shop) == ["Credited $20 for order 1001"]

    await expect(tab.button("Stop")).to_have_count(0)
    await chat.say("One more thing.")
    await chat.shows("Let me")
    await tab.button("Stop").click()
    await chat.shows("This run was cancelled.")
