"""Promise 10: a run obeys the version that it began with, also in what its frozen prompt does not hold."""

from tests.support.model_server import Call
from tests.support.runs import Api


async def test_a_later_version_lifts_no_approval_of_a_run_that_has_begun(tenant, model):
    api, search = Api(tenant.http), Call("kb_search", {"query": "refunds"})
    await api.agent(requireApproval=["kb_search"])
    run = await api.run(model.script(search, search, "Done."))
    await api.agent(requireApproval=[])

    second = await api.approve(run)

    assert second["status"] == "suspended"
    assert second["pendingApproval"]["id"] != run["pendingApproval"]["id"]
