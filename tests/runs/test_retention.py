"""Retention deletes old ended runs, in the workspaces that ask for it."""

import asyncpg

from ports_admission import retention
from tests.support.model_server import Call
from tests.support.runs import Api, ok


async def test_old_ended_runs_go_and_everything_else_stays(stack, model, monkeypatch):
    monkeypatch.setattr(retention, "RUNS_PER_TRANSACTION", 2)
    keeps_a_week, keeps_all = await stack.tenant(), await stack.tenant()
    operator = stack.client(await stack.operator_key())
    ok(await operator.put(f"/workspaces/{keeps_a_week.external_id}", json={"retentionDays": 7}))

    async def fill(tenant):
        api = Api(tenant.http)
        await api.agent(requireApproval=["kb_list_docs"])
        old = [await api.run(model.script("Done.")) for _ in range(3)]
        waiting, ended_lately = [await api.run(model.script(Call("kb_list_docs"), "Done.")) for _ in range(2)]
        async with stack.database.workspace(tenant.id) as connection:
            await connection.execute(
                "UPDATE agent_runs SET created_at = created_at - $1::text::interval,"
                " finished_at = finished_at - $1::text::interval",
                "8 days",
            )
        await api.approve(ended_lately)
        return api, {run["id"] for run in old}, {waiting["id"], ended_lately["id"]}, await api.usage()

    async def stored(api):
        return {run["id"] for run in ok(await api.http.get("/runs"))["items"]}

    (api, _, kept, usage), (other, other_old, other_kept, _) = await fill(keeps_a_week), await fill(keeps_all)
    await retention.apply_retention(stack.database)
    assert (await stored(api), await api.usage()) == (kept, usage)
    assert await stored(other) == other_old | other_kept


async def test_a_workspace_that_cannot_be_swept_holds_up_no_other(stack, model):
    stuck, free = await stack.tenant(), await stack.tenant()
    for tenant in (stuck, free):
        await Api(tenant.http).agent()
        await Api(tenant.http).run(model.script("Done."))
        async with stack.database.workspace(tenant.id) as connection:
            await connection.execute("UPDATE workspaces SET retention_days = 1")
            await connection.execute("UPDATE agent_runs SET created_at = '2000-01-01', finished_at = '2000-01-01'")

    admin = await asyncpg.connect(stack.urls.admin)
    try:
        async with admin.transaction():
            await admin.execute("SELECT FROM run_steps WHERE workspace_id = $1 FOR UPDATE", stuck.id)
            await retention.apply_retention(stack.database)
    finally:
        await admin.close()

    assert ok(await free.http.get("/runs"))["items"] == []
