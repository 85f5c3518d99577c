"""A malformed gRPC request gets a client error, and leaves no traceback in the log."""

import base64
import json
from contextlib import AsyncExitStack

import grpc
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message_factory import GetMessageClass

from ports_common.service.rpc import open_channel
from ports_protos.v1 import admission_pb2, streamer_pb2
from tests.support.furnished import MARK, furnish

METHODS = [
    method
    for module in (streamer_pb2, admission_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]
CLIENT_ERRORS = {"INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION", "PERMISSION_DENIED", "UNAUTHENTICATED"}
CURSORS = [10**30, -1, "\0", "0001-01-01T00:00:00+14:00", ["9999-12-31T23:59:59-14:00", "0" * 32], [[[]]], 1e999]
BAD_TEXT = ["", "\0", "a\nb", "😀" * 20_000]
BAD_BY_SUFFIX = {
    "_json": ["{", "NaN", "1e999", '"\\ud800"', '{"\\u0000": 1}', "[" * 100_000, "[" * 99 + "]" * 99, "9" * 5000, "7"],
    "cursor": [base64.urlsafe_b64encode(json.dumps(key).encode()).decode() for key in CURSORS],
}
BAD_BY_TYPE = {
    Field.CPPTYPE_STRING: BAD_TEXT,
    Field.CPPTYPE_INT32: [-(2**31), -1, 0, 2**31 - 1],
    Field.CPPTYPE_DOUBLE: [float("nan"), float("inf"), -1, 1e-320],
    Field.CPPTYPE_BOOL: [True],
}
BAD_TIMES = [{"seconds": 2**63 - 1}, {"seconds": -(2**63)}, {"nanos": -1}, {"seconds": -62135596800}]


@pytest.fixture(scope="module")
async def furnished(stack, model):
    return await furnish(stack, model)


@pytest.fixture(scope="module")
async def send(stack, furnished):
    """Sends bytes to a method, and returns the error if there is one."""
    processes = {name: stack.process(name.lower()) for name in ("Admission", "Streamer")}
    before = [process.log().count("Traceback") for process in processes.values()]

    async def send(method, data, **metadata):
        service = method.containing_service
        metadata = {"authorization": f"Bearer {furnished.tenant.key}"} | metadata
        call = channels[service.name].unary_stream(f"/{service.full_name}/{method.name}")
        try:
            async for _ in call(data, metadata=[(name.replace("_", "-"), text) for name, text in metadata.items()]):
                pass
        except grpc.aio.AioRpcError as error:
            return error
        return None

    async with AsyncExitStack() as opened:
        channels = {name: await opened.enter_async_context(open_channel(p.address)) for name, p in processes.items()}
        yield send
    assert [process.log().count("Traceback") for process in processes.values()] == before, processes["Streamer"].log()


def valid_fields(method, furnished):
    ids = furnished.ids
    known = dict.fromkeys(("agent", "set", "schedule"), MARK) | {
        "run_id": ids["runs"],
        "eval_id": ids["evals"],
        "feedback_id": ids["feedback"],
        "approval_id": furnished.bodies["resolveApproval"]["approvalId"],
        "wait_id": furnished.bodies["resolveApproval"]["approvalId"],
        "thread_id": MARK,
        "name": MARK,
        "input": "Hi.",
        "kind": "flag",
        "decision": "allow",
        "subject": "nobody",
    }
    return {field.name: known[field.name] for field in method.input_type.fields if field.name in known}


def bad_values(field):
    if field.message_type and field.message_type.name == "Timestamp":
        return BAD_TIMES
    if field.name == "history":
        return [[{"role": role, "text": text}] for text in BAD_TEXT for role in ("user", text)]
    if field.message_type:
        return [*({text: text} for text in BAD_TEXT), {str(key): "" for key in range(5000)}]
    special = [value for suffix, values in BAD_BY_SUFFIX.items() if field.name.endswith(suffix) for value in values]
    values = BAD_BY_TYPE[field.cpp_type] + special
    return [[value] * count for value in values for count in (1, 20)] if field.is_repeated else values


async def test_no_value_of_any_field_is_a_server_error(send, furnished):
    faults, count = [], 0
    for method in METHODS:
        for field in method.input_type.fields:
            # A stream that follows a suspended run never ends.
            for value in bad_values(field) if field.name != "follow" else ():
                request = GetMessageClass(method.input_type)(**valid_fields(method, furnished) | {field.name: value})
                error, count = await send(method, request.SerializeToString()), count + 1
                if error and error.code().name not in CLIENT_ERRORS:
                    faults.append((method.name, field.name, repr(value)[:40], error.code().name, error.details()[:30]))
    assert not faults, "\n".join(map(str, faults))
    assert count > 300


@pytest.mark.parametrize("data", [b"\xff" * 9, b"\x0a\x7fshort", b"\x7b" * 10_000], ids=["noise", "cut off", "deep"])
async def test_bytes_that_are_no_message_are_an_invalid_argument(send, data):
    for method in METHODS:
        error = await send(method, data)
        assert (error.code().name, "not a valid request" in error.details()) == ("INVALID_ARGUMENT", True), method.name


async def test_a_message_past_the_limit_is_refused(send):
    error = await send(METHODS[0], bytes(4 * 1024 * 1024 + 1))
    assert (error.code().name, "4194304" in error.details()) == ("RESOURCE_EXHAUSTED", True)


@pytest.mark.parametrize(
    ("metadata", "status"),
    [
        ({"authorization": "Bearer"}, "UNAUTHENTICATED"),
        ({"authorization": "Bearer eli_ok_" + "x" * 5000}, "UNAUTHENTICATED"),
        ({"authorization": "Basic eli_et_"}, "UNAUTHENTICATED"),
        ({"x_workspace_id": "7"}, "INVALID_ARGUMENT"),
        ({"x_workspace_id": "0" * 32}, "NOT_FOUND"),
        ({"traceparent": "00-zz", "x_workspace_id_bin": b"\xff", "ports_gateway": ""}, None),
    ],
    ids=["no key", "long key", "other scheme", "bad workspace", "other workspace", "noise"],
)
async def test_bad_metadata_is_refused_or_ignored(send, metadata, status):
    for method in METHODS:
        if method.name in ("ListRuns", "GetUsage") or (status and method.name == "CreateRun"):
            error = await send(method, b"", **metadata)
            assert (error and error.code().name) == status


async def test_the_usage_of_a_workspace_that_does_not_exist_is_not_found(send, stack):
    [method] = (method for method in METHODS if method.name == "GetUsage")
    error = await send(method, b"", authorization=f"Bearer {await stack.operator_key()}", x_workspace_id="0" * 32)
    assert error.code().name == "NOT_FOUND"
