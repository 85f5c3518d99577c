"""The client's tags, and the writes that depend on them."""

import pytest

from ports_client import AsyncPorts, PortsError
from tests.client.faulty_network import FaultyNetwork

CONFIG = {"systemPrompt": "Help."}
CASES = [{"name": "a", "input": "Hi.", "expect": {"contains": "hi"}}]


@pytest.fixture
async def ports(stack, tenant):
    async with AsyncPorts(stack.url, tenant.key) as ports:
        yield ports


async def code_of(request):
    with pytest.raises(PortsError) as raised:
        await request
    return raised.value.code


async def test_every_named_thing_is_created_replaced_and_deleted_on_condition(ports, stack):
    await ports.put_agent("helper", CONFIG)
    kinds = {
        "agent": lambda **only: ports.put_agent("one", CONFIG, **only),
        "schedule": lambda **only: ports.put_schedule("one", "helper", "Hi.", cron="@yearly", **only),
        "webhook": lambda **only: ports.put_webhook("one", stack.url, ["schedule.refused"], **only),
        "mcp_server": lambda **only: ports.put_mcp_server("one", stack.url, **only),
        "golden_set": lambda **only: ports.put_golden_set("one", CASES, **only),
    }
    for kind, put in kinds.items():
        delete = getattr(ports, "archive_agent" if kind == "agent" else f"delete_{kind}")
        first = await put(if_none_match="*")
        assert (await getattr(ports, f"get_{kind}")("one")).etag == first.etag
        second = await put(if_match=first.etag)
        for late in (put(if_none_match="*"), put(if_match=first.etag), delete("one", if_match=first.etag)):
            assert await code_of(late) == "precondition_failed"
        await delete("one", if_match=second.etag)


async def test_a_listed_item_equals_the_one_that_was_read_but_matches_nothing(ports, stack):
    saved = await ports.put_mcp_server("shop", stack.url)
    [listed] = [server async for server in ports.list_mcp_servers()]
    assert (listed, listed.model_dump(), dict(listed)) == (saved, saved.model_dump(), dict(saved))
    assert await code_of(ports.delete_mcp_server("shop", if_match=listed.etag)) == "precondition_failed"


async def test_any_route_can_be_read_with_its_tag_and_written_on_condition(ports):
    settings, tag = await ports.get_with_etag("/search/settings")
    assert settings["language"] == "english"
    await ports.request("PUT", "/search/settings", body={"language": "german"}, if_match=tag)
    late = ports.request("PUT", "/search/settings", body={"language": "french"}, if_match=tag)
    assert await code_of(late) == "precondition_failed"


async def test_a_write_whose_reply_was_lost_is_not_reported_as_refused(ports, stack, tenant):
    async with FaultyNetwork(int(stack.url.rpartition(":")[2])) as network, AsyncPorts(network.url, tenant.key) as far:
        network.cut_before = b"HTTP/1.1 200"
        assert await code_of(far.put_agent("helper", CONFIG, if_none_match="*")) == "unreachable"
    assert (await ports.get_agent("helper")).version == 1
