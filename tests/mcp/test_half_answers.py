"""`eli_query` does not pass half an answer off as whole."""

from tests.mcp.client import connect, error_of, output_of
from tests.support.model_server import Reply


async def test_an_answer_that_broke_is_an_error_and_one_that_was_cut_off_is_marked(tenant, model):
    broken = model.script(Reply("Refunds take", reason="network_error"))
    cut_off = model.script(Reply("Refunds take", reason="model_context_window_exceeded"))
    async with connect(tenant) as client:
        assert "network_error" in await error_of(client, "eli_query", question=broken.task)
        assert (await output_of(client, "eli_query", question=cut_off.task))["truncated"] is True
