"""Admission and the streamer, called directly."""

import json

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from google.rpc.error_details_pb2 import ErrorInfo, RetryInfo
from google.rpc.status_pb2 import Status
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from ports_common.service.rpc import open_channel
from ports_protos.v1 import admission_pb2, admission_pb2_grpc, streamer_pb2, streamer_pb2_grpc
from tests.support.model_server import Call
from tests.support.runs import Api, ok


@pytest.fixture(scope="module")
async def channels(stack):
    async with (
        open_channel(stack.process("admission").address) as admission,
        open_channel(stack.process("streamer").address) as streamer,
    ):
        yield {"Admission": admission, "Streamer": streamer}


@pytest.fixture
def admission(channels):
    return admission_pb2_grpc.AdmissionStub(channels["Admission"])


@pytest.fixture
def streamer(channels):
    return streamer_pb2_grpc.StreamerStub(channels["Streamer"])


def bearer(key):
    return (("authorization", f"Bearer {key}"),)


async def failure(call):
    """The status, Ports' code and the retry delay of a call that must fail."""
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await (call.read() if hasattr(call, "read") else call)
    info, retry = ErrorInfo(), RetryInfo()
    for detail in Status.FromString(caught.value.trailing_metadata()["grpc-status-details-bin"]).details:
        detail.Unpack(info) or detail.Unpack(retry)
    return caught.value.code().name, info.reason, retry.retry_delay.seconds


async def test_a_run_is_started_streamed_approved_and_read(api, tenant, model, admission, streamer):
    await api.agent(requireApproval=["kb_search"])
    key, script = bearer(tenant.key), model.script(Call("kb_search", {"query": "x"}), "Done.")
    request = admission_pb2.CreateRunRequest(agent="helper", input=script.task + "\0", idempotency_key="k")
    run = await admission.CreateRun(request, metadata=key)
    assert (await admission.CreateRun(request, metadata=key)).id == run.id

    frames = [frame async for frame in streamer.StreamRun(streamer_pb2.StreamRunRequest(run_id=run.id), metadata=key)]
    assert [frame.WhichOneof("frame") for frame in frames] == ["model_call", "suspended"]
    [approval] = (await streamer.ListApprovals(streamer_pb2.ListApprovalsRequest(), metadata=key)).items
    decision = admission_pb2.ResolveApprovalRequest(
        run_id=run.id, approval_id=approval.id, decision="allow", input_json='{"query": "y"}'
    )
    assert (await admission.ResolveApproval(decision, metadata=key)).status == "queued"

    found = await streamer.GetRun(streamer_pb2.GetRunRequest(run_id=run.id, wait_seconds=60), metadata=key)
    assert (found.run.status, found.run.answer, list(found.steps)) == ("succeeded", "Done.", [])
    assert found.run.cost_usd == f"{script.bill.normalize():f}"
    page = await streamer.ListSteps(streamer_pb2.ListStepsRequest(run_id=run.id, limit=2), metadata=key)
    rest = await streamer.ListSteps(streamer_pb2.ListStepsRequest(run_id=run.id, cursor=page.next_cursor), metadata=key)
    assert [step.index for step in (*page.items, *rest.items)] == [0, 1, 2, 3]
    assert json.loads(rest.items[0].input_json) == {"query": "y"}
    feedback = admission_pb2.RecordFeedbackRequest(run_id=run.id, kind="flag", step_index=0)
    assert (await admission.RecordFeedback(feedback, metadata=key)).HasField("step_index")
    assert [item.id for item in (await streamer.ListRuns(streamer_pb2.ListRunsRequest(), metadata=key)).items] == [
        run.id
    ]


@pytest.mark.parametrize(("module", "name"), [(admission_pb2, "Admission"), (streamer_pb2, "Streamer")])
async def test_every_method_checks_the_key_and_its_scope_itself(tenant, admission, streamer, module, name):
    stub, useless = {"Admission": admission, "Streamer": streamer}[name], bearer(await tenant.new_key("kb:read"))
    for method in module.DESCRIPTOR.services_by_name[name].methods:
        call, request = getattr(stub, method.name), GetMessageClass(method.input_type)()
        assert await failure(call(request)) == ("UNAUTHENTICATED", "unauthenticated", 0), method.name
        assert await failure(call(request, metadata=useless)) == ("PERMISSION_DENIED", "missing_scope", 0), method.name


async def test_refusals_carry_their_code_and_delay(stack, admission, streamer):
    tenant = await stack.tenant(max_active_runs=0)
    await Api(tenant.http).agent()
    key = bearer(tenant.key)
    create = admission_pb2.CreateRunRequest
    full = admission.CreateRun(create(agent="helper", input="Hi."), metadata=key)
    assert await failure(full) == ("RESOURCE_EXHAUSTED", "too_many_active_runs", 2)
    assert (await failure(admission.CreateRun(create(agent="é" * 9000, input="Hi."), metadata=key)))[0] == "NOT_FOUND"
    for call in (
        admission.CreateRun(create(agent="helper"), metadata=key),
        admission.CreateRun(create(agent="a\0", input="Hi."), metadata=key),
        admission.CancelRun(admission_pb2.CancelRunRequest(run_id="7"), metadata=key),
        admission.ResolveApproval(admission_pb2.ResolveApprovalRequest(input_json="{"), metadata=key),
        admission.EraseSubject(admission_pb2.EraseSubjectRequest(), metadata=key),
        streamer.ListRuns(streamer_pb2.ListRunsRequest(limit=-1), metadata=key),
        streamer.ListRuns(streamer_pb2.ListRunsRequest(subject="\0"), metadata=key),
    ):
        assert await failure(call) == ("INVALID_ARGUMENT", "invalid_request", 0)


async def test_an_end_user_token_is_bound_here_as_it_is_over_rest(api, model, admission, streamer):
    await api.agent()
    script = model.script(Call("kb_search", {"query": "private"}), "Done.")
    others = await api.run(script, subject="bob")
    key = bearer(ok(await api.http.post("/tokens", json={"subject": "ann", "agents": ["helper"]}))["token"])

    run = await admission.CreateRun(admission_pb2.CreateRunRequest(agent="helper", input=script.task), metadata=key)
    frames = [frame async for frame in streamer.StreamRun(streamer_pb2.StreamRunRequest(run_id=run.id), metadata=key)]
    found = await streamer.GetRun(streamer_pb2.GetRunRequest(run_id=run.id, include_steps=True), metadata=key)
    assert (run.subject, len(frames), len(found.steps)) == ("ann", 4, 3)
    assert "private" not in f"{frames} {found}"
    for call in (
        streamer.GetRun(streamer_pb2.GetRunRequest(run_id=others["id"]), metadata=key),
        streamer.StreamRun(streamer_pb2.StreamRunRequest(run_id=others["id"]), metadata=key),
        admission.CancelRun(admission_pb2.CancelRunRequest(run_id=others["id"]), metadata=key),
    ):
        assert await failure(call) == ("NOT_FOUND", "not_found", 0)


@pytest.mark.parametrize("name", ["Admission", "Streamer"])
async def test_a_service_answers_health_checks_and_reflection(channels, name):
    for service in ("", f"ports.v1.{name}"):
        reply = await health_pb2_grpc.HealthStub(channels[name]).Check(health_pb2.HealthCheckRequest(service=service))
        assert reply.status == health_pb2.HealthCheckResponse.SERVING
    requests = iter([reflection_pb2.ServerReflectionRequest(list_services="")])
    [reply] = [r async for r in reflection_pb2_grpc.ServerReflectionStub(channels[name]).ServerReflectionInfo(requests)]
    assert f"ports.v1.{name}" in [service.name for service in reply.list_services_response.service]
