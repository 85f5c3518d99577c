"""Checks that NATS and the other services answer, over the connections that a service would make."""

import asyncio
from pathlib import Path

import aiohttp
import grpc
import nats.errors
from grpc_health.v1 import health_pb2, health_pb2_grpc
from nats.aio.client import Client

from ports_cli.operator.doctor.finding import Finding
from ports_common.base.settings import ServiceSettings
from ports_common.service.bus import QUEUE_FAULT_SUBJECT, connection_options
from ports_common.service.rpc import open_channel

ANSWER_SECONDS = 5


async def check_nats(settings: ServiceSettings) -> Finding:
    client, causes = Client(), []

    async def on_error(error: Exception) -> None:
        causes.append(error)

    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            await client.connect(
                name="ports-doctor",
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                error_cb=on_error,
                **connection_options(settings),
            )
    except (OSError, ValueError, ImportError, nats.errors.Error) as error:
        return Finding("nats", "failed", f"cannot use PORTS_NATS_URL: {_explain(causes[0] if causes else error)}")
    try:
        if fault := await _fault_in_queue(client):
            meanwhile = "a ticket can go to a worker that is full, and its run then waits for a poll"
            return Finding("nats", "warning", f"the ticket queue cannot be used ({fault}), so {meanwhile}")
        version = client.connected_server_version
        return Finding("nats", "ok", f"NATS {version.major}.{version.minor} with JetStream")
    finally:
        await client.close()


async def _fault_in_queue(client: Client) -> str | None:
    """Only trying shows whether an account allows the queue, so the workers are asked. One in trouble answers."""
    try:
        await client.jetstream(timeout=ANSWER_SECONDS).account_info()
    except nats.errors.Error:
        return "JetStream is off for this account, or does not answer"
    try:
        return (await client.request(QUEUE_FAULT_SUBJECT, timeout=ANSWER_SECONDS)).data.decode(errors="replace")
    except nats.errors.Error:
        return None


def _explain(error: Exception) -> str:
    # The server closes the connection as it refuses, and the reset can overtake the refusal.
    if isinstance(error, ConnectionResetError | BrokenPipeError) or "Authorization" in str(error):
        return "the server hung up, as it does on wrong credentials"
    return str(error) or "no answer"


async def check_grpc(service: str, target: str, ca_file: Path | None) -> Finding:
    async with open_channel(target, ca_file) as channel:
        try:
            check = health_pb2_grpc.HealthStub(channel).Check  # type: ignore[attr-defined]
            request = health_pb2.HealthCheckRequest(service=f"ports.v1.{service.title()}")
            reply = await check(request, timeout=ANSWER_SECONDS)
        except grpc.aio.AioRpcError as error:
            cause = "another service answers there" if error.code() is grpc.StatusCode.NOT_FOUND else error.details()
            return Finding(service, "failed", f"{target}: {cause}")
    if reply.status != health_pb2.HealthCheckResponse.SERVING:
        return Finding(service, "failed", f"{target} answers but is not ready; run `ports doctor {service}` there")
    return Finding(service, "ok", f"serving at {target}")


async def check_mcp(url: str) -> Finding:
    """Without a key, the right answer is a refusal."""
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=ANSWER_SECONDS)) as http,
            http.post(f"{url.rstrip('/')}/api/mcp", allow_redirects=False) as reply,
        ):
            status = reply.status
    except (aiohttp.ClientError, TimeoutError) as error:
        return Finding("mcp", "failed", f"{url}: {str(error) or 'no answer'}")
    if status != 401:
        return Finding("mcp", "failed", f"{url} answers with status {status}, unlike the mcp service")
    return Finding("mcp", "ok", f"serving at {url}")
